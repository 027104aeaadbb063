"""Each operator at the models' sizes and at others, beside the fastest of its peers.

On the CPU those are SciPy's k-d tree on as many threads as ours, Shapely and, where installed,
``fpsample`` and a compiled mmcv. Plain torch is the peer where there is no other, as on a GPU.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from pimae import ops
from pimae.bench.measure import Row, compare
from pimae.bench.sources import surface
from pimae.ops.kernels import mmcv
from pimae.ops.kernels import torch as plain

_DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
_Peers = dict[str, Callable[[], object]]


def time_operators() -> Iterator[Row]:
    torch.manual_seed(0)
    sizes = (1, 128, 2048), (64, 128, 2048), (1, 2048, 20_000), (1, 2048, 200_000)
    for batch, count, size in sizes:
        yield _sampling(_scans(batch, size), count)
    for batch, count, size in sizes:
        yield _knn(_scans(batch, count, seed=batch), _scans(batch, size), 32)
    yield _knn(_scans(1, 20_000, seed=1), _scans(1, 2048), 3)
    for batch, count, size in sizes:
        yield _ball_query(_scans(batch, count, seed=batch), _scans(batch, size), 0.2, 64)
    for groups in (76, 16 * 76, 64 * 76):
        yield _chamfer(*torch.rand(2, groups, 32, 3, device=_DEVICE))
    yield _chamfer(*torch.rand(2, 16 * 76, 32, 3, device=_DEVICE), backward=True)
    for size in (2048, 20_000, 200_000):
        yield _chamfer(*_scans(2, size)[:, None])
    for size, boxes in ((20_000, 10), (200_000, 200)):
        yield _points_in_boxes(_scans(1, size), torch.rand(1, boxes, 7, device=_DEVICE) * 2)
    for boxes in (10, 200):
        yield _overlap(torch.rand(boxes, 5, device=_DEVICE) * 3)
    for batch, size in ((1, 2048), (64, 2048)):
        yield from _reading(batch, size)


def _scans(batch: int, size: int, seed: int = 0) -> Tensor:
    return torch.tensor(np.stack([surface(size, seed + i) for i in range(batch)]), device=_DEVICE)


def _kernels(name: str, ours: Callable[[], Tensor], *inputs: object) -> _Peers:
    """The same kernel in plain torch, and on a GPU in a compiled mmcv."""
    families = {'plain torch': plain}
    if _DEVICE == 'cuda' and mmcv.has_cuda_kernels():
        families['mmcv'] = mmcv
    out = ours()
    return {key: partial(getattr(family, name), *inputs, out) for key, family in families.items()}


def _trees(queries: Tensor, points: Tensor, search: Callable, *options: float) -> _Peers:
    """SciPy with either of its ways to build, and on one thread or on torch's number."""

    def run(balanced: bool, workers: int) -> None:
        for near, cloud in zip(queries.numpy(), points.numpy(), strict=True):
            search(KDTree(cloud, balanced_tree=balanced), near, *options, workers=workers)

    settings = [(True, 1), (False, 1), (False, torch.get_num_threads())]
    return {f'SciPy (balanced={b}, workers={w})': partial(run, b, w) for b, w in settings}


def _sampling(points: Tensor, count: int) -> Row:
    ours = partial(ops.farthest_point_sample, points, count)
    peers = _kernels('farthest_point_sample', ours, points, count)
    if points.is_cpu and find_spec('fpsample'):
        from fpsample import bucket_fps_kdline_sampling, fps_sampling

        def run(sample: Callable, *height: int) -> list:
            return [sample(cloud, count, *height, start_idx=0) for cloud in points.numpy()]

        peers = {
            f'fpsample (h={h})': partial(run, bucket_fps_kdline_sampling, h) for h in (3, 5, 7)
        }
        if points.shape[1] <= 2048:
            peers['fpsample'] = partial(run, fps_sampling)
    return compare(f'ops/sample, {len(points)} x {count:,} of {points.shape[1]:,}', ours, peers)


def _knn(queries: Tensor, points: Tensor, k: int) -> Row:
    def ours() -> Tensor:
        return ops.knn(queries, points, k).indices

    if points.is_cpu:
        peers = _trees(queries, points, KDTree.query, k)
    else:
        peers = _kernels('knn', ours, queries, points, k)
    if queries.shape[1] * points.shape[1] < 2**20:
        peers['torch.cdist'] = lambda: torch.cdist(queries, points).topk(k, largest=False)
    return compare(f'ops/knn, k {k}, {_sizes(queries, points)}', ours, peers)


def _ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Row:
    ours = partial(ops.ball_query, centres, points, radius, k)
    if points.is_cpu:
        peers = _trees(centres, points, KDTree.query_ball_point, radius)
    else:
        peers = _kernels('ball_query', ours, centres, points, k, 0, radius)
    return compare(f'ops/ball query, {_sizes(centres, points)}', ours, peers)


def _chamfer(a: Tensor, b: Tensor, *, backward: bool = False) -> Row:
    def table(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        distances = torch.cdist(a, b)
        return distances.amin(2), distances.amin(1)

    def run(chamfer: Callable) -> None:
        there, back = chamfer(a.detach().requires_grad_(backward), b)
        if backward:
            (there.sum() + back.sum()).backward()

    peers: _Peers = {'torch.cdist': partial(run, table)} if a.shape[1] <= 2048 else {}
    if a.is_cpu and len(a) == 1:
        peers |= _trees(torch.cat([a, b]), torch.cat([b, a]), KDTree.query)
    name = f'ops/chamfer{" and gradient" * backward}, {len(a):,} x {a.shape[1]:,} a side'
    return compare(name, partial(run, ops.chamfer), peers)


def _points_in_boxes(points: Tensor, boxes: Tensor) -> Row:
    ours = partial(ops.points_in_boxes, points, boxes)
    peers = _kernels('points_in_boxes', ours, points, boxes)
    if points.is_cpu and (compiled := mmcv.extension()):
        out = torch.empty(boxes.shape[1], points.shape[1], dtype=torch.int32)
        peers['mmcv'] = partial(compiled.points_in_boxes_cpu_forward, boxes[0], points[0], out)
    return compare(f'ops/points in boxes, {_sizes(points, boxes)}', ours, peers)


def _overlap(boxes: Tensor) -> Row:
    import shapely
    from shapely.affinity import rotate

    shapes = np.array(
        [
            rotate(shapely.box(x - dx / 2, y - dy / 2, x + dx / 2, y + dy / 2), np.degrees(yaw))
            for x, y, dx, dy, yaw in boxes.tolist()
        ]
    )
    column = shapes[:, None].copy()
    peers: _Peers = {'Shapely': lambda: shapely.area(shapely.intersection(column, shapes))}
    if (compiled := mmcv.extension()) and (boxes.is_cpu or mmcv.has_cuda_kernels()):
        out = boxes.new_empty(len(boxes) ** 2)
        peers['mmcv'] = partial(compiled.box_iou_rotated, boxes, boxes, out, 0, False)
    name = f'ops/rotated overlap, {len(boxes)} x {len(boxes)}'
    return compare(name, partial(ops.rotated_overlap, boxes[:, None], boxes), peers)


def _reading(batch: int, size: int) -> Iterator[Row]:
    """Grouping, interpolation and projection, beside their usual forms in torch."""
    with torch.device(_DEVICE):
        values, weights = torch.rand(batch, size, 64), torch.rand(batch, size, 3)
        indices, items = torch.randint(size, (batch, size, 3)), torch.arange(batch)[:, None, None]
        points, camera = _scans(batch, size), torch.rand(batch, 3, 4)
    name = f'{batch} x {size:,}'
    yield compare(
        f'ops/group, {name}',
        partial(ops.group, values, indices),
        {'torch indexing': lambda: values[items, indices]},
    )
    yield compare(
        f'ops/interpolate, {name}',
        partial(ops.interpolate, values, indices, weights),
        {'torch indexing': lambda: (values[items, indices] * weights[..., None]).sum(2)},
    )
    yield compare(f'ops/project, {name}', partial(ops.project, points, camera, (256, 352)), {})


def _sizes(queries: Tensor, targets: Tensor) -> str:
    return f'{len(queries)} x {queries.shape[1]:,} in {targets.shape[1]:,}'
