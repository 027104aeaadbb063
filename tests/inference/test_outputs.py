"""The command's files, and the pictures for its page and for TensorBoard."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from sklearn.decomposition import PCA
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pimae import apis
from pimae.cli import main
from pimae.io.clouds import read_cloud
from pimae.visualization.clouds import draw_cloud, paint
from pimae.visualization.maps import pca_colors
from pimae.visualization.overlays import BOX_COLORS, draw_boxes_2d
from pimae.visualization.page import Section, write_page
from tests.inference.helpers import small_config
from tests.prepare import scene


def predict(checkpoint, out, **options):
    flags = [f'--{key.replace("_", "-")}={value}' for key, value in options.items()]
    return main(['predict', str(checkpoint), '--out', str(out), '--device', 'cpu', *flags])


def test_the_command_writes_what_python_gives(checkpoint, model, recording, frame, tmp_path):
    options = dict(color=recording, depth=recording, min_score=0, pictures=1)
    assert predict(checkpoint('3detr'), tmp_path, **options) == 0
    first, second = json.loads((tmp_path / 'predictions.json').read_text())['frames']
    expected = model('3detr').predict(**frame, min_score=0)
    assert np.allclose([one['centre'] for one in first['objects']], expected.centres, atol=1e-4)
    assert first['frame'].startswith("the camera's") and first['box_origin'] == 'centre'
    assert len(first['files']) == 4 and second['files'] == ['frames/0001.ply']
    assert all((tmp_path / name).is_file() for name in first['files'])
    positions, colors = (x[:50_000] for x in read_cloud(tmp_path / 'frames/0001.ply'))
    assert np.median(np.abs(scene.color_at(positions @ scene.pose().T) - colors)) < 0.005


def test_a_bad_frame_fails_the_command_but_spares_the_others(checkpoint, tmp_path, capsys):
    pixels = scene.render((32, 24))[1]
    scene.save(tmp_path / 'in/<i>"a.png', pixels)
    (tmp_path / 'in/b.png').write_text('no image')
    assert predict(checkpoint('pretrain'), tmp_path / 'out', color=tmp_path / 'in') == 1
    assert 'b.png: not an image' in capsys.readouterr().err
    written = json.loads((tmp_path / 'out/predictions.json').read_text())
    [record] = written['frames']
    assert 'b.png' in written['error']
    assert np.load(tmp_path / 'out/frames/<i>"a.npz')['frame'].tolist() == record['feature']
    page = (tmp_path / 'out/report.html').read_text()
    assert '<i>' not in page and '&lt;i&gt;' in page and 'b.png' in page


def test_inputs_and_other_reports_are_never_replaced(checkpoint, tmp_path, capsys):
    path = tmp_path / 'frames/a.ply'
    path.parent.mkdir()
    path.touch()
    assert predict(checkpoint('3detr'), tmp_path, points=path) == 1
    assert predict(checkpoint('3detr'), path.parent / 'out', points=path.parent) == 1
    (tmp_path / 'report.html').touch()
    assert predict(checkpoint('3detr'), tmp_path, points='b.ply') == 1
    assert capsys.readouterr().err.count('Change --out') == 3


def test_class_names_stay_text(model, frame, tmp_path):
    result = model('detr').predict(frame['color'], min_score=0)
    result = replace(result, classes=['<b>$\\x$</b>'] * len(result.classes))
    write_page(tmp_path / 'page.html', '', [Section('', table=result.table())])
    assert '<b>' not in (tmp_path / 'page.html').read_text() and result.pictures()


def test_pca_colours_follow_the_main_components():
    features = np.random.default_rng(0).normal(size=(200, 6)) * (1, 9, 0.1, 3, 0.2, 5)
    components, colors = PCA(3).fit_transform(features), pca_colors(features)
    assert all(abs(np.corrcoef(components[:, i], colors[:, i])[0, 1]) > 0.98 for i in range(3))


def test_pictures_put_things_where_they_are():
    drawn = draw_boxes_2d(np.zeros((160, 320, 3), 'u1'), np.array([[50, 20, 150, 100]]), [''])
    rows, columns = np.nonzero((drawn / 255 == to_rgb(BOX_COLORS[0])).all(2))
    assert np.allclose(
        [columns.min(), rows.min(), columns.max(), rows.max()], (100, 40, 300, 200), atol=2
    )

    places = np.repeat([[-1, 0, -1], [1, 0, 1.0], [0, 0, 0]], 50, axis=0)
    drawn = draw_cloud(paint(places, np.eye(3).repeat(50, 0)))
    red, green, blue = (np.argwhere(drawn[..., i] == 255).mean(0) for i in range(3))
    assert green[0] < blue[0] < red[0] and red[1] < blue[1] < green[1]


@pytest.mark.parametrize('task', ['pretrain', '3detr', 'detr', 'obitonet'])
def test_validation_sends_a_picture_and_draws_no_random_number(task, few_rooms, tmp_path):
    cfg = small_config(task)
    runner = apis.build_trainer(cfg, data=few_rooms, work_dir=tmp_path)
    [hook] = [hook for hook in runner.hooks if type(hook).__name__ == 'PictureHook']
    batch = next(iter(runner.val_dataloader))
    with torch.no_grad():
        outputs = runner.model.eval().val_step(batch)
    states = torch.get_rng_state(), np.random.get_state()
    hook.after_val_iter(runner, 0, batch, outputs)
    assert torch.equal(states[0], torch.get_rng_state())
    np.testing.assert_equal(states[1], np.random.get_state())
    runner.visualizer.close()
    [events] = tmp_path.glob('*/vis_data/events.*')
    [image] = EventAccumulator(str(events)).Reload().Images('val_0')
    assert image.width >= 480 and len(image.encoded_image_string) > 5000
