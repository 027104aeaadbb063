import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pimae import ops
from pimae.ops import dispatch
from pimae.ops.kernels import mmcv as mmcv_kernels
from tests import reference
from tests.ops.clouds import make_clouds


class CompiledMmcv:
    """Stands in for ``mmcv._ext``, with the argument order, types and box origin of its C++."""

    def __init__(self, cuda_version='12.1'):
        self.get_compiling_cuda_version = lambda: cuda_version
        self.calls = []

    def _fill(self, name, out, shape, values):
        assert out.dtype == torch.int32 and out.is_contiguous() and out.shape == shape
        self.calls.append(name)
        out.copy_(torch.tensor(values))

    def furthest_point_sampling_forward(self, points, temp, out, *, b, n, m):
        assert temp.shape == (b, n) and temp.min() >= 1e10
        values = [reference.farthest_point_sample(cloud, m) for cloud in points.numpy()]
        self._fill('sample', out, (b, m), values)

    def knn_forward(self, points, queries, out, distances, *, b, n, m, nsample):
        assert points.shape == (b, n, 3) and distances.shape == out.shape and nsample <= 100
        values = [reference.knn(queries[i].numpy(), points[i].numpy(), nsample) for i in range(b)]
        self._fill('knn', out, (b, m, nsample), values)

    def ball_query_forward(self, centres, points, out, *, b, n, m, min_radius, max_radius, nsample):
        assert points.shape == (b, n, 3) and not out.any()
        options = max_radius, nsample, min_radius
        values = [
            reference.ball_query(centres[i].numpy(), points[i].numpy(), *options) for i in range(b)
        ]
        self._fill('ball', out, (b, m, nsample), values)

    def points_in_boxes_all_forward(self, boxes, points, out):
        centred = boxes.numpy() + boxes.numpy()[..., 5:6] * np.array([0, 0, 0.5, 0, 0, 0, 0])
        values = [
            [[int(reference.point_in_box(point, box)) for box in solids] for point in cloud]
            for cloud, solids in zip(points.numpy(), centred, strict=True)
        ]
        self._fill('boxes', out, (*points.shape[:2], boxes.shape[1]), values)


@pytest.fixture
def install(monkeypatch):
    def install(extension, triton=True):
        monkeypatch.setattr(mmcv_kernels, 'extension', lambda: extension)
        monkeypatch.setattr(dispatch, 'can_compile_kernels', lambda: triton)
        dispatch._family.cache_clear()
        return extension

    forget = dispatch._family.cache_clear
    yield install
    forget()


def every_operator(points, camera, boxes):
    centres = ops.group(points, ops.farthest_point_sample(points, 8))
    distances, indices = ops.knn(centres, points, 5)
    footprints = boxes[..., 2:]
    return (
        ops.interpolate(points, indices, distances),
        ops.ball_query(centres, points, 0.7, 6, 0.1),
        *ops.chamfer(centres + 0.1, points),
        *ops.project(points, camera, (4, 4)),
        ops.points_in_boxes(points, boxes),
        ops.rotated_overlap(footprints[:, :, None], footprints[:, None]),
    )


def inputs(device='cpu', seed=0):
    generator = torch.Generator().manual_seed(seed)
    camera = torch.rand(2, 3, 4, generator=generator) + torch.tensor([0, 0, 0, 3])
    boxes = torch.rand(2, 3, 7, generator=generator)
    return make_clouds('uniform', 120, seed).to(device), camera.to(device), boxes.to(device)


@pytest.mark.parametrize(
    ('extension', 'triton', 'family'),
    [
        (CompiledMmcv(), True, 'mmcv'),
        (CompiledMmcv('not available'), True, 'triton'),
        (None, True, 'triton'),
        (None, False, 'torch'),
    ],
)
def test_which_family_serves(install, extension, triton, family):
    install(extension, triton)
    for operator in ('farthest_point_sample', 'knn', 'ball_query', 'chamfer'):
        assert ops.serving_kernels('cuda:1')[operator] == family
        assert ops.serving_kernels('cpu')[operator] == 'numba'
        assert ops.serving_kernels('mps')[operator] == 'torch'


def test_triton_is_not_used_without_a_c_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv('PATH', str(tmp_path))
    monkeypatch.delenv('CC', raising=False)
    assert not ops.can_compile_kernels()


def test_a_compiled_mmcv_is_called_as_it_expects(install, serve_with, monkeypatch):
    points = inputs()[0]
    expected = every_operator(*inputs()), ops.knn(points, points, 110).squared_distances
    extension = install(CompiledMmcv())
    serve_with('mmcv')
    monkeypatch.setattr(mmcv_kernels, '_MOST_CLOUDS', 1)
    found = every_operator(*inputs()), ops.knn(points, points, 110).squared_distances
    assert_close(found, expected)
    assert set(extension.calls) == {'sample', 'knn', 'ball', 'boxes'}


def test_operators_trace_into_one_graph_with_gradients(device):
    points, *rest = inputs(device)
    points.requires_grad_()
    compiled = torch.compile(every_operator, fullgraph=True, backend='aot_eager')
    found, expected = compiled(points, *rest), every_operator(points, *rest)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(out[2].sum(), points) for out in (found, expected)))


@pytest.mark.gpu
def test_operators_never_wait_for_the_gpu_and_replay_in_a_cuda_graph():
    held = inputs('cuda')
    every_operator(*held)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # A synchronisation is an error during capture.
        found = every_operator(*held)
    for tensor, fresh in zip(held, inputs('cuda', seed=1), strict=True):
        tensor.copy_(fresh)
    graph.replay()
    assert_close(found, every_operator(*held))


def test_eager_use_loads_neither_dynamo_nor_the_hosts():
    script = (
        'import sys, torch; from pimae import ops; p = torch.rand(1, 9, 3); ops.chamfer(p, p);'
        'assert not {"torch._dynamo", "mmcv", "mmengine"} & set(sys.modules)'
    )
    subprocess.run([sys.executable, '-c', script], check=True)
