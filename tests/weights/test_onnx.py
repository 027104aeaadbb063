import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from pimae import apis, ops
from pimae.cli import main
from pimae.errors import UserError
from pimae.export.graphs import encode_onnx
from pimae.export.searches import trace
from tests.detection import build, fill_weights, load_config, shrink
from tests.weights import released

# Another interpreter, which can import neither this package nor torch.
RUN = """
import sys
sys.modules['pimae'] = sys.modules['torch'] = None
import numpy, onnxruntime
session = onnxruntime.InferenceSession('model.onnx')
results = session.run(None, dict(numpy.load('inputs.npz')))
numpy.savez('outputs.npz', **{o.name: x for o, x in zip(session.get_outputs(), results)})
"""


def assert_exported_equals(expected, model, cfg, inputs, folder):
    meta = dict(pimae=dict(config=cfg.to_dict()), dataset_meta=dict(classes=list('abcdefghij')))
    torch.save(dict(state_dict=model.state_dict(), meta=meta), folder / 'final.pth')
    assert main(['export', str(folder / 'final.pth'), str(folder / 'model.onnx')]) == 0
    onnx.checker.check_model(folder / 'model.onnx')
    assert b'.py"' not in (folder / 'model.onnx').read_bytes()
    np.savez(folder / 'inputs.npz', **{name: x.numpy() for name, x in inputs.items()})
    subprocess.run([sys.executable, '-c', RUN], cwd=folder, check=True)
    outputs = {name: torch.from_numpy(x) for name, x in np.load(folder / 'outputs.npz').items()}
    torch.testing.assert_close(outputs, expected, atol=1e-4, rtol=0)
    return {entry.key: entry.value for entry in onnx.load(folder / 'model.onnx').metadata_props}


@torch.no_grad()
@pytest.mark.parametrize('branches', [('points', 'image'), ('image',)], ids='+'.join)
def test_the_encoder_equals_eager_on_another_frame(branches, tmp_path):
    cfg = apis.load_config('pimae/pretrain_demo', {'model.backbone.shared_depth': 1})
    cfg.test_dataloader.dataset.update(image_size=released.IMAGE_SIZE, num_points=256)
    if 'points' not in branches:
        cfg.model.backbone.points = cfg.model.heads.points = cfg.model.heads.cross = None
    model = fill_weights(build(cfg)).eval()
    sampled, image = released.frame(1)
    batch = dict(points=sampled, images=image, camera=None, indices=[0])
    encoding = model(**model.data_preprocessor(batch), mode='tensor')
    inputs, expected = dict(image=image), dict(cls=encoding.cls, image_tokens=encoding.tokens.image)
    if 'points' in branches:
        inputs['points'] = released.cloud(1)
        expected.update(centres=sampled[:, :64], point_tokens=encoding.tokens.points)
    assert_exported_equals(expected, model, cfg, inputs, tmp_path)


@torch.no_grad()
@pytest.mark.parametrize('name', ['3detr_masked_sunrgbd', '3detr_demo', '3detr_rgbd'])
def test_3detr_equals_eager_on_another_cloud(name, tmp_path):
    cfg, points = load_config(name), released.cloud(1)
    backbone = cfg.model.backbone
    if name == '3detr_demo':
        backbone.encoder.shared.depth, cfg.model.bbox_head.stages = 0, 1
        points = torch.cat([points, points[..., 2:] + 0.5], dim=-1)
        backbone.radii = [0.6]
    elif name == '3detr_rgbd':
        backbone.update(num_points=128, depth=1, shared_depth=1)
        backbone.points.num_groups = 64
        cfg.model.bbox_head.update(num_queries=16, neighbours=4, stages=0)
    else:
        shrink(cfg).model.bbox_head.decoder.depth = backbone.encoder.points.depth = 1
        backbone.radii = [0.6]
    model = fill_weights(build(cfg)).eval()
    proposals = model(dict(points=list(points)), mode='tensor')
    expected = dict(zip(('boxes', 'objectness', 'scores'), proposals, strict=True))
    metadata = assert_exported_equals(expected, model, cfg, dict(points=points), tmp_path)
    assert json.loads(metadata['classes']) == list('abcdefghij')
    assert metadata['points'] == ('4096' if name == '3detr_demo' else '20000')


class Searches(torch.nn.Module):
    def forward(self, centres, points):
        return (
            ops.farthest_point_sample(points, 40),
            ops.ball_query(centres, points, 2.0, 6),
            ops.ball_query(centres, points, 3.0, 6, min_radius=2.0),
            ops.knn(centres, points, 5).squared_distances,
            ops.knn(centres, points, 1).squared_distances,
        )


def test_the_searches_equal_the_kernels_with_ties_repeats_and_empty_balls():
    graph = trace(Searches(), dict(centres=torch.zeros(2, 37, 3), points=torch.zeros(2, 50, 3)))
    session = onnxruntime.InferenceSession(graph.model_proto.SerializeToString())
    for seed in range(10):
        rng, side = np.random.RandomState(seed), 2 + seed
        centres = rng.randint(-2, side + 2, (2, 37, 3)).astype('f4')
        points = rng.randint(side, size=(2, 50, 3)).astype('f4')
        expected = Searches()(torch.from_numpy(centres), torch.from_numpy(points))
        results = session.run(None, dict(centres=centres, points=points))
        assert [x.tolist() for x in results] == [x.tolist() for x in expected]


def test_other_models_are_refused():
    with pytest.raises(UserError, match='final.pth: holds a Linear, but only'):
        encode_onnx(torch.nn.Linear(1, 1), None, None, 'final.pth')


def test_a_missing_extra_is_named(released_3detr, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, 'onnxscript', None)
    assert main(['export', str(released_3detr), str(tmp_path / 'model.onnx')]) == 1
    assert 'pimae[optional]' in capsys.readouterr().err
