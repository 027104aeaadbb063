import re
import sys
from importlib import metadata

import numpy as np
from mmengine.config import Config

import pimae
from pimae.cli import main
from pimae.demo import run_demo
from pimae.visualization.page import Picture, Section, write_page


def test_the_demo_learns_and_writes_a_self_contained_report(tmp_path, capsys):
    run_demo(tmp_path, frames=60, epochs=25)
    scores = {
        name: [float(x) for x in numbers.split()]
        for name, numbers in re.findall(r'(Image|Point) loss([ .\d]+)', capsys.readouterr().out)
    }
    assert scores['Image'][0] < 0.95 * scores['Image'][1]
    assert scores['Point'][0] < 0.7 * scores['Point'][1]
    sources = re.findall(r'(?:src|href)="([^"]{10})', (tmp_path / 'report.html').read_text())
    assert sources == ['data:image'] * (3 + 5 * 6)
    assert (tmp_path / 'final.pth').is_file()


def test_names_on_a_page_stay_text(tmp_path):
    name = '"><script>{{ 6 * 7 }}</script>'
    picture = Picture.of_pixels(name, np.zeros((2, 2, 3), np.uint8))
    write_page(tmp_path / 'page.html', name, [Section(name, name, [[name], [name]], [picture])])
    page = (tmp_path / 'page.html').read_text()
    assert '<script' not in page
    assert page.count('&#34;&gt;&lt;script&gt;{{ 6 * 7 }}') == 8


def test_doctor_names_a_clash_and_its_cure(capsys, monkeypatch):
    assert main(['doctor']) == 0
    assert re.search(r'farthest_point_sample +numba', capsys.readouterr().out)
    installed = metadata.version
    monkeypatch.setattr(
        metadata, 'version', lambda x: '2.2.0' if x == 'mmcv-lite' else installed(x)
    )
    assert main(['doctor']) == 1
    assert re.search(r"mmcv-lite is 2.2.0.*\n.*pip install 'mmcv-lite<2.2", capsys.readouterr().out)


def test_a_broken_library_is_named_without_a_traceback(capsys, monkeypatch):
    monkeypatch.setattr('pimae.bench.run', lambda name: __import__('cv2'))
    monkeypatch.setitem(sys.modules, 'cv2', None)  # makes its import fail
    assert main(['bench', 'pretrain']) == 1
    assert re.search('cv2.*pimae doctor', capsys.readouterr().err)
    assert main(['doctor']) == 1
    assert '--no-deps opencv-python-headless' in capsys.readouterr().out


def test_every_config_survives_a_dump(tmp_path):
    for name in pimae.list_configs():
        cfg = Config.fromfile(pimae.config_path(name))
        Config(cfg.to_dict(), format_python_code=False).dump(tmp_path / 'dumped.py')  # as runs do
        assert Config.fromfile(tmp_path / 'dumped.py').to_dict() == cfg.to_dict(), name
