"""Clouds cut into small buckets of neighbouring points, and farthest point sampling over them.

An operator measures its distance to the buckets' bounding boxes and opens only those that can
matter. Both steps are flat loops that LLVM vectorises. Bounds and distances are rounded in the
same way, so the pruning changes no result, and ties go to the lowest index.

Squared distances are compared through their int32 bits, which order as non-negative floats do:
LLVM vectorises the minimum and maximum of integers, but not of floats that may be NaN.

numba's cache does not notice a change in another file, so ``searches`` must be touched whenever
something that it takes from here changes.
"""

import numpy as np
from numpy import float32, int32, ndarray, uint32

from pimae.ops.kernels.loops import compiled, inner

BUCKET = 64
NO_INDEX = 2**31 - 1


@inner
def _sort_roughly(cloud: ndarray, order: ndarray, start: int, stop: int, scratch: ndarray) -> None:
    """Sort ``order[start:stop]`` into slices across the widest axis of those points."""
    # The span of a sample is quick to find, and seldom stretched by an outlier.
    axis, low, extent = 0, float32(0), float32(0)
    for candidate in range(3):
        least, most = float32(np.inf), float32(-np.inf)
        for i in range(start, stop, (stop - start) // 32 | 1):
            value = cloud[uint32(order[i]), candidate]
            least, most = min(least, value), max(most, value)
        if most - least > extent:
            axis, low, extent = candidate, least, most - least
    count = min((stop - start) // 4 + 1, 1024)
    scale, last = float32(count) / extent, float32(count - 1)

    slices, unsorted, starts = scratch[0], scratch[1], scratch[2]
    for j in range(count + 1):
        starts[j] = 0
    for i in range(start, stop):
        position = (cloud[uint32(order[i]), axis] - low) * scale
        position = position if position > 0 else float32(0)  # NaN too
        slices[i] = place = uint32(position if position < last else last)
        unsorted[i] = order[i]
        starts[place + 1] += 1
    starts[0] = start
    for j in range(count):
        starts[j + 1] += starts[j]
    for i in range(start, stop):
        order[starts[slices[i]]] = unsorted[i]
        starts[slices[i]] += 1


@compiled
def sort(points: ndarray) -> ndarray:
    """The indices ``(B, G BUCKET)`` of each cloud, in the order of a k-d tree's G leaves.

    Each level cuts its spans into four. The last bucket is padded with ``NO_INDEX``.
    """
    batch, size, _ = points.shape
    orders = np.empty((batch, -(-size // BUCKET) * BUCKET), int32)
    scratch = np.empty((3, size), uint32)
    for item in range(batch):
        cloud, order, span = points[item], orders[item], BUCKET
        for i in range(len(order)):
            order[i] = i if i < size else NO_INDEX
        while span < size:
            span *= 4
        while span > BUCKET:
            for start in range(0, size - span // 4, span):
                _sort_roughly(cloud, order, start, min(start + span, size), scratch)
            span //= 4
    return orders


@compiled
def _fill(points: ndarray, indices: ndarray, members: ndarray, boxes: ndarray) -> None:
    for item in range(len(points)):
        for bucket in range(indices.shape[1]):
            for axis in range(3):
                least, most = float32(np.inf), float32(-np.inf)
                for j in range(BUCKET):
                    index = uint32(indices[item, bucket, j])
                    value = float32(np.nan) if index == NO_INDEX else points[item, index, axis]
                    members[item, bucket, axis, j] = value
                    least, most = value if value < least else least, value if value > most else most
                boxes[item, axis, bucket], boxes[item, 3 + axis, bucket] = least, most


def cut(points: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Cut each of the clouds ``(B, N, 3)`` into G buckets.

    Returns:
        Indices ``(B, G, BUCKET)``, coordinates ``(B, G, 3, BUCKET)`` padded with NaN, which passes
        no comparison, and the lowest then the highest x, y, z of each bucket ``(B, 6, G)``.
    """
    indices = sort(points).reshape(len(points), -1, BUCKET)
    batch, count, _ = indices.shape
    members = np.empty((batch, count, 3, BUCKET), float32)
    boxes = np.empty((batch, 6, count), float32)
    _fill(points, indices, members, boxes)
    return indices, members, boxes


@inner
def to_box(boxes: ndarray, row: int, j: int, x: float, y: float, z: float) -> float:
    """The least squared distance that anything in box ``j`` of a row can have from a point."""
    dx = min(max(x, boxes[row, 0, j]), boxes[row, 3, j]) - x
    dy = min(max(y, boxes[row, 1, j]), boxes[row, 4, j]) - y
    dz = min(max(z, boxes[row, 2, j]), boxes[row, 5, j]) - z
    return dx * dx + dy * dy + dz * dz


@inner
def to_member(members: ndarray, bucket: int, j: int, x: float, y: float, z: float) -> float:
    dx, dy, dz = members[bucket, 0, j] - x, members[bucket, 1, j] - y, members[bucket, 2, j] - z
    return dx * dx + dy * dy + dz * dz


def farthest_point_sample(points: ndarray, out: ndarray) -> None:
    _sample(points, *cut(points), out)


@compiled
def _sample(
    points: ndarray, orders: ndarray, clouds: ndarray, boxes: ndarray, out: ndarray
) -> None:
    count = boxes.shape[2]
    bounds = np.empty(count, float32)
    gaps = np.empty((count, BUCKET), float32)  # From each point to the sample.
    widest, holders = np.empty(count, float32), np.empty(count, int32)  # In each bucket.
    gap_bits, widest_bits = gaps.view(int32), widest.view(int32)
    for item in range(len(points)):
        cloud, indices, members = points[item], orders[item], clouds[item]
        for bucket in range(count):
            widest[bucket], holders[bucket] = np.inf, 0
            for j in range(BUCKET):
                gaps[bucket, j] = 0 if indices[bucket, j] == NO_INDEX else np.inf

        latest = int32(0)
        for step in range(out.shape[1]):
            out[item, step] = latest
            x, y, z = cloud[latest, 0], cloud[latest, 1], cloud[latest, 2]
            for bucket in range(count):
                bounds[bucket] = to_box(boxes, item, bucket, x, y, z)
            for bucket in range(count):
                if bounds[bucket] >= widest[bucket]:
                    continue
                for j in range(BUCKET):
                    gap, distance = gaps[bucket, j], to_member(members, bucket, j, x, y, z)
                    gaps[bucket, j] = distance if distance < gap else gap
                top, holder = int32(0), int32(NO_INDEX)
                for j in range(BUCKET):
                    top = max(top, gap_bits[bucket, j])
                for j in range(BUCKET):
                    index = indices[bucket, j]
                    holder = min(holder, index if gap_bits[bucket, j] == top else int32(NO_INDEX))
                widest_bits[bucket], holders[bucket] = top, holder

            top, latest = int32(0), int32(NO_INDEX)
            for bucket in range(count):
                top = max(top, widest_bits[bucket])
            for bucket in range(count):
                holder = holders[bucket]
                latest = min(latest, holder if widest_bits[bucket] == top else int32(NO_INDEX))
