import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
USER_CONFIG = """
_base_ = [__import__('pimae').config_path('pimae/pretrain_sunrgbd.py')]
model = dict(backbone=dict(depth=6))
"""
USER_SCRIPT = """
import sys, pimae
assert not {'torch', 'numpy', 'mmengine'} & set(sys.modules), 'the import is not quick'
from mmengine import Config
backbone = Config.fromfile('mine.py').model.backbone
print(pimae.config_path('pimae/pretrain_demo'), backbone.depth, backbone.width, sep='\\n')
"""


def files_under(folder):
    return {
        path.relative_to(folder) for path in folder.rglob('*') if path.suffix in ('.py', '.html')
    }


def test_the_wheel_holds_every_file_and_its_configs_can_be_inherited(tmp_path):
    source, site = tmp_path / 'source', tmp_path / 'site'
    ignore = shutil.ignore_patterns('__pycache__', '*.egg-info')
    for name in ('projects', 'configs', 'requirements'):
        shutil.copytree(ROOT / name, source / name, ignore=ignore)
    for name in ('setup.cfg', 'pyproject.toml', 'README.md', 'LICENSE'):
        shutil.copy(ROOT / name, source)
    offline = ['--no-index', '--no-deps', '--no-build-isolation', '--no-compile', '--quiet']
    subprocess.run(
        [sys.executable, '-m', 'pip', 'install', *offline, '--target', site, source], check=True
    )
    configs = {'configs' / path for path in files_under(ROOT / 'configs')}
    assert files_under(site / 'pimae') == files_under(ROOT / 'projects/PiMAE/pimae') | configs

    def run(*command):
        env = dict(os.environ, PYTHONPATH=str(site))
        return subprocess.check_output([sys.executable, *command], cwd=tmp_path, env=env, text=True)

    (tmp_path / 'mine.py').write_text(USER_CONFIG)
    expected = [str(site / 'pimae/configs/pimae/pretrain_demo.py'), '6', '256']
    assert run('-c', USER_SCRIPT).splitlines() == expected
    assert 'doctor' in run(site / 'bin/pimae', '--help')
