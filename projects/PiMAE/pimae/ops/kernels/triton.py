"""Triton kernels, for GPUs without a compiled mmcv. They give the CPU kernels' results exactly.

Every launch is free of host synchronisation and of tuning, so a CUDA graph can record it.
"""

# Triton reads annotations as types of its own, so the kernels have none.
# mypy: allow-untyped-defs

import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

_INFINITY = tl.constexpr(float('inf'))
_NO_INDEX = tl.constexpr(2**31 - 1)
_NO_KEY = tl.constexpr(2**63 - 1)
_RESIDENT_POINTS = 8192  # As many as the registers of one thread block hold.


def _launch(kernel: triton.JITFunction, programs: int, warps: int, *args: object) -> None:
    # Fused multiply-adds would round a distance differently from place to place, and from the CPU.
    kernel[(programs,)](*args, num_warps=warps, enable_fp_fusion=False)


@triton.jit
def _load(cloud, indices, size):
    """Coordinates from an ``(N, 3)`` cloud. Those past its end are infinitely far."""
    present = indices < size
    x = tl.load(cloud + indices * 3, present, _INFINITY)
    y = tl.load(cloud + indices * 3 + 1, present, _INFINITY)
    z = tl.load(cloud + indices * 3 + 2, present, _INFINITY)
    return x, y, z


@triton.jit
def _load_one(point):
    return tl.load(point), tl.load(point + 1), tl.load(point + 2)


@triton.jit
def _distance(x, y, z, from_x, from_y, from_z):
    dx, dy, dz = x - from_x, y - from_y, z - from_z
    return dx * dx + dy * dy + dz * dz


@triton.jit
def _sample_kernel(points, spilled, out, size, count, BLOCK: tl.constexpr, SPILLS: tl.constexpr):
    """One program a cloud. Its first BLOCK points stay in registers, and the rest stream by."""
    item = tl.program_id(0).to(tl.int64)
    points += item * size * 3
    spilled += item * size
    lanes = tl.arange(0, BLOCK)
    x, y, z = _load(points, lanes, size)
    gaps = tl.where(lanes < size, _INFINITY, -1.0)
    latest = tl.zeros((), tl.int32)
    for step in range(count):
        tl.store(out + item * count + step, latest)
        from_x, from_y, from_z = _load_one(points + latest * 3)
        distances = _distance(x, y, z, from_x, from_y, from_z)
        gaps = tl.where(distances < gaps, distances, gaps)
        widest, latest = tl.max(gaps, 0, return_indices=True)
        if SPILLS:
            tops = tl.full((BLOCK // 4,), -1.0, tl.float32)
            holders = tl.zeros((BLOCK // 4,), tl.int32)
            for start in range(BLOCK, size, BLOCK // 4):
                indices = start + tl.arange(0, BLOCK // 4)
                far_x, far_y, far_z = _load(points, indices, size)
                fresh = _distance(far_x, far_y, far_z, from_x, from_y, from_z)
                known = tl.load(spilled + indices, indices < size, -1.0)
                closer = fresh < known
                tl.store(spilled + indices, fresh, closer)
                known = tl.where(closer, fresh, known)
                holders = tl.where(known > tops, indices, holders)
                tops = tl.maximum(tops, known)
            top = tl.max(tops, 0)
            holder = tl.min(tl.where(tops == top, holders, _NO_INDEX), 0)
            latest = tl.where(top > widest, holder, latest)


def farthest_point_sample(points: Tensor, count: int, out: Tensor) -> None:
    batch, size, _ = points.shape
    block = min(max(triton.next_power_of_2(size), 32), _RESIDENT_POINTS)
    spills = size > block
    spilled = points.new_full((batch, size), float('inf')) if spills else points
    warps = max(1, block // 512)
    _launch(_sample_kernel, batch, warps, points, spilled, out, size, count, block, spills)


@triton.jit
def _keys(cells, indices, x, y, z, PLANE: tl.constexpr):
    """A distance's bits above its point's index: distinct, and ordered as the distances are."""
    distances = _distance(
        tl.load(cells), tl.load(cells + PLANE), tl.load(cells + 2 * PLANE), x, y, z
    )
    distances = tl.where(distances < _INFINITY, distances, _INFINITY)
    return (distances.to(tl.int32, bitcast=True).to(tl.int64) << 32) | indices.to(tl.int64)


@triton.jit
def _knn_kernel(
    queries, by_row, by_column, out, count, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """One program a query, over the cloud laid out as a table that is nearly square.

    It keeps the least key of each row, so a neighbour costs one row rather than the whole cloud.
    The table comes in both layouts, so that every load is contiguous.
    """
    query = tl.program_id(0).to(tl.int64)
    by_row += query // count * (3 * ROWS * COLUMNS)
    by_column += query // count * (3 * ROWS * COLUMNS)
    x, y, z = _load_one(queries + query * 3)
    rows = tl.arange(0, ROWS)
    heads = tl.full((ROWS,), _NO_KEY, tl.int64)
    for column in range(COLUMNS):
        cells = by_column + column * ROWS + rows
        heads = tl.minimum(heads, _keys(cells, rows * COLUMNS + column, x, y, z, ROWS * COLUMNS))
    for rank in range(k):
        taken = tl.min(heads, 0)
        index = (taken & _NO_INDEX).to(tl.int32)
        tl.store(out + query * k + rank, index)
        row = index // COLUMNS
        indices = row * COLUMNS + tl.arange(0, COLUMNS)
        keys = _keys(by_row + indices, indices, x, y, z, ROWS * COLUMNS)
        heads = tl.where(rows == row, tl.min(tl.where(keys > taken, keys, _NO_KEY), 0), heads)


def knn(queries: Tensor, points: Tensor, k: int, out: Tensor) -> None:
    batch, size, _ = points.shape
    bits = max((size - 1).bit_length(), 10)
    rows, columns = 2 ** (bits - bits // 2), 2 ** (bits // 2)
    # The padding is infinitely far and has the highest indices, so it is never among the k.
    by_row = pad(points.mT, (0, rows * columns - size), value=float('inf')).contiguous()
    by_column = by_row.view(batch, 3, rows, columns).mT.contiguous()
    count, warps = queries.shape[1], min(max(1, columns // 256), 8)
    arguments = queries, by_row, by_column, out, count, k, rows, columns
    _launch(_knn_kernel, batch * count, warps, *arguments)


@triton.jit
def _nearest_kernel(queries, points, out, count, size, BLOCK: tl.constexpr):
    """One program for BLOCK queries of a cloud, a thread each, all reading the same point."""
    blocks = tl.cdiv(count, BLOCK)
    item = (tl.program_id(0) // blocks).to(tl.int64)
    lanes = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    x, y, z = _load(queries + item * count * 3, lanes, count)
    points += item * size * 3
    least = tl.full((BLOCK,), _INFINITY, tl.float32)
    holders = tl.zeros((BLOCK,), tl.int32)
    for start in range(0, size, 8):
        for offset in tl.static_range(8):
            index = tl.minimum(start + offset, size - 1)
            from_x, from_y, from_z = _load_one(points + index * 3)
            distances = _distance(x, y, z, from_x, from_y, from_z)
            closer = distances < least
            holders, least = tl.where(closer, index, holders), tl.where(closer, distances, least)
    tl.store(out + item * count + lanes, holders, lanes < count)


def nearest(queries: Tensor, points: Tensor, out: Tensor) -> None:
    batch, count, _ = queries.shape
    block = 32 if count <= 32 else 64
    programs = batch * triton.cdiv(count, block)
    arguments = queries, points, out, count, points.shape[1], block
    _launch(_nearest_kernel, programs, block // 32, *arguments)


@triton.jit
def _ball_kernel(centres, points, out, count, size, k, inner, outer, BLOCK: tl.constexpr):
    """One program a centre, which stops reading the cloud once it has k points."""
    centre = tl.program_id(0).to(tl.int64)
    from_x, from_y, from_z = _load_one(centres + centre * 3)
    points += centre // count * size * 3
    out += centre * k
    lanes = tl.arange(0, BLOCK)
    start, found, first = tl.zeros((), tl.int32), tl.zeros((), tl.int32), tl.zeros((), tl.int32)
    while (start < size) & (found < k):
        x, y, z = _load(points, start + lanes, size)
        distances = _distance(x, y, z, from_x, from_y, from_z)
        inside = (distances == 0) | ((distances >= inner) & (distances < outer))
        hits = tl.sum(inside.to(tl.int32), 0)
        if hits > 0:
            ranks = found + tl.cumsum(inside.to(tl.int32), 0) - 1
            tl.store(out + ranks, start + lanes, inside & (ranks < k))
            if found == 0:
                first = tl.min(tl.where(inside, start + lanes, _NO_INDEX), 0)
        start, found = start + BLOCK, found + hits
    for spare in range(found, k, BLOCK):
        tl.store(out + spare + lanes, first, spare + lanes < k)


def ball_query(
    centres: Tensor, points: Tensor, k: int, inner: float, outer: float, out: Tensor
) -> None:
    batch, count, _ = centres.shape
    arguments = centres, points, out, count, points.shape[1], k, inner**2, outer**2, 128
    _launch(_ball_kernel, batch * count, 1, *arguments)
