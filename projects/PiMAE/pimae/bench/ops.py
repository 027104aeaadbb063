"""Each operator at the shapes that the models use, beside a peer.

On the CPU the peers are SciPy's k-d tree, Shapely and, if it is installed, ``fpsample``. On a GPU,
and where there is no other, the peer is the same search in plain torch.
"""

from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from pimae import ops
from pimae.bench.measure import Row, measure
from pimae.ops.kernels import torch as plain

_Peer = tuple[str, Callable[[], object]]


def run() -> Iterator[Row]:
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    batch, scenes = (256, 8) if device == 'cuda' else (16, 1)
    scans, clouds = _scans(scenes, 20_000, device), _scans(batch, 2048, device)
    yield _sampling(scans, 2048)
    yield _sampling(clouds, 128)
    yield _knn(clouds[:, :128].contiguous(), clouds, 32)
    yield _ball_query(scans[:, :2048].contiguous(), scans, 0.2, 64)
    yield _chamfer(*torch.rand(2, batch * 76, 32, 3, device=device))
    yield _chamfer(*_scans(2, 20_000, device)[:, None])
    yield _points_in_boxes(scans, torch.rand(scenes, 256, 7, device=device) * 2)
    yield _overlap(torch.rand(256, 5, device=device) * 3)
    camera = torch.rand(batch, 3, 4, device=device)
    yield _row(f'project, {batch} x 2048', lambda: ops.project(clouds, camera, (256, 352)))


def _scans(batch: int, size: int, device: str) -> Tensor:
    """Rolling surfaces 5 m across: like a scan, and unlike a filled cube, mostly empty space."""
    x, y = torch.rand(2, batch, size, generator=torch.Generator().manual_seed(0)) * 5
    return torch.stack([x, y, (2 * x).sin() * (2 * y).cos()], -1).to(device)


def _row(name: str, ours: Callable[[], object], peer: _Peer | None = None) -> Row:
    seconds, peak_mb = measure(ours, repeats=15)
    if peer is None:
        return Row(f'ops/{name}', seconds, peak_mb)
    return Row(f'ops/{name}', seconds, peak_mb, peer[0], measure(peer[1], 3).seconds / seconds)


def _plain(kernel: Callable, like: Tensor, *inputs: object) -> _Peer:
    return 'plain torch', lambda: kernel(*inputs, torch.empty_like(like))


def _trees(queries: Tensor, points: Tensor, search: Callable) -> _Peer:
    from scipy.spatial import KDTree

    pairs = list(zip(queries.numpy(), points.numpy(), strict=True))
    return 'SciPy k-d tree', lambda: [search(KDTree(cloud), near) for near, cloud in pairs]


def _sampling(points: Tensor, count: int) -> Row:
    def ours() -> Tensor:
        return ops.farthest_point_sample(points, count)

    peer = _plain(plain.farthest_point_sample, ours(), points, count)
    if points.is_cpu and find_spec('fpsample'):
        from fpsample import bucket_fps_kdline_sampling as sample

        peer = 'fpsample', lambda: [sample(cloud, count, 5, 0) for cloud in points.numpy()]
    return _row(f'sample, {len(points)} x {count} of {points.shape[1]}', ours, peer)


def _knn(queries: Tensor, points: Tensor, k: int) -> Row:
    def ours() -> Tensor:
        return ops.knn(queries, points, k).indices

    peer = _plain(plain.knn, ours(), queries, points, k)
    if points.is_cpu:
        peer = _trees(queries, points, lambda tree, near: tree.query(near, k))
    return _row(f'knn, {len(points)} x {queries.shape[1]} in {points.shape[1]}, k {k}', ours, peer)


def _ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Row:
    def ours() -> Tensor:
        return ops.ball_query(centres, points, radius, k)

    peer = _plain(plain.ball_query, ours(), centres, points, k, 0, radius)
    if points.is_cpu:
        peer = _trees(centres, points, lambda tree, near: tree.query_ball_point(near, radius))
    return _row(f'ball query, {len(points)} x {centres.shape[1]} in {points.shape[1]}', ours, peer)


def _chamfer(a: Tensor, b: Tensor) -> Row:
    def table() -> tuple[Tensor, Tensor]:
        distances = torch.cdist(a, b)
        return distances.amin(2), distances.amin(1)

    peer: _Peer = 'torch.cdist', table
    if a.is_cpu and len(a) == 1:
        peer = _trees(torch.cat([a, b]), torch.cat([b, a]), lambda tree, near: tree.query(near))
    return _row(f'chamfer, {len(a)} x {a.shape[1]} a side', lambda: ops.chamfer(a, b), peer)


def _points_in_boxes(points: Tensor, boxes: Tensor) -> Row:
    def ours() -> Tensor:
        return ops.points_in_boxes(points, boxes)

    name = f'points in boxes, {len(points)} x {points.shape[1]} in {boxes.shape[1]}'
    return _row(name, ours, _plain(plain.points_in_boxes, ours(), points, boxes))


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
    peer = 'Shapely', lambda: shapely.area(shapely.intersection(column, shapes))
    name = f'rotated overlap, {len(boxes)} x {len(boxes)}'
    return _row(name, lambda: ops.rotated_overlap(boxes[:, None], boxes), peer)
