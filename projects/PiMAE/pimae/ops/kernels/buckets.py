"""Exact searches on the CPU, over clouds cut into small buckets of neighbouring points.

A search measures its distance to every bucket's bounding box and opens only those that can
matter. Both steps are flat loops that LLVM vectorises. Bounds and distances are rounded in the
same way, so the pruning changes no result, and ties go to the lowest index.

Squared distances are compared through their int32 bits, which order as non-negative floats do:
LLVM vectorises the minimum and maximum of integers, but not of floats that may be NaN.

The loops share one file because numba's cache does not notice a change in another.
"""

import numpy as np
from numpy import float32, int32, ndarray

from pimae.ops.kernels.loops import compiled

BUCKET = 64
_NO_INDEX = 2**31 - 1


@compiled
def _curve_order(cloud: ndarray) -> ndarray:
    """The indices of a cloud ``(N, 3)`` along a Morton curve, padded to whole buckets."""
    size = len(cloud)
    order = np.empty(-(-size // BUCKET) * BUCKET, int32)
    for i in range(len(order)):
        order[i] = i if i < size else _NO_INDEX
    if size <= BUCKET:
        return order

    # Scans are surfaces: a grid of `side` cubed cells leaves some ten points in those it fills.
    side = 2
    while side < 64 and 24 * side * side < size:
        side *= 2
    low, extent = np.empty(3, float32), float32(0)
    for axis in range(3):
        least, most = float32(np.inf), float32(-np.inf)
        for i in range(size):
            least, most = min(least, cloud[i, axis]), max(most, cloud[i, axis])
        low[axis], extent = least, max(extent, most - least)
    scale = float32(side) / extent

    codes, starts = np.empty(size, int32), np.zeros(side**3 + 1, int32)
    for i in range(size):
        code = 0
        for axis in range(3):
            position = (cloud[i, axis] - low[axis]) * scale
            cell = int(position) if 0 <= position < side else side - 1
            cell = (cell | cell << 8) & 0xF00F
            cell = (cell | cell << 4) & 0xC30C3
            code |= ((cell | cell << 2) & 0x249249) << axis
        codes[i] = code
        starts[code + 1] += 1
    for code in range(side**3):
        starts[code + 1] += starts[code]
    for i in range(size):
        order[starts[codes[i]]] = i
        starts[codes[i]] += 1
    return order


@compiled
def _make_buckets(cloud: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Cut a cloud into G buckets.

    Returns:
        Indices ``(G, BUCKET)``, coordinates ``(G, 3, BUCKET)`` padded with NaN, which passes no
        comparison, and the lowest then the highest x, y, z of each bucket ``(6, G)``.
    """
    order = _curve_order(cloud)
    count = len(order) // BUCKET
    members, boxes = np.empty((count, 3, BUCKET), float32), np.empty((6, count), float32)
    for bucket in range(count):
        for axis in range(3):
            least, most = float32(np.inf), float32(-np.inf)
            for j in range(BUCKET):
                index = order[bucket * BUCKET + j]
                value = float32(np.nan) if index == _NO_INDEX else cloud[index, axis]
                members[bucket, axis, j] = value
                least, most = value if value < least else least, value if value > most else most
            boxes[axis, bucket], boxes[3 + axis, bucket] = least, most
    return order.reshape(count, BUCKET), members, boxes


@compiled
def _measure_boxes(boxes: ndarray, x: float, y: float, z: float, bounds: ndarray) -> None:
    """Fill ``bounds`` with the least squared distance that each bucket can have from a point."""
    for bucket in range(len(bounds)):
        dx = min(max(x, boxes[0, bucket]), boxes[3, bucket]) - x
        dy = min(max(y, boxes[1, bucket]), boxes[4, bucket]) - y
        dz = min(max(z, boxes[2, bucket]), boxes[5, bucket]) - z
        bounds[bucket] = dx * dx + dy * dy + dz * dz


@compiled
def _distance(members: ndarray, bucket: int, j: int, x: float, y: float, z: float) -> float:
    dx, dy, dz = members[bucket, 0, j] - x, members[bucket, 1, j] - y, members[bucket, 2, j] - z
    return dx * dx + dy * dy + dz * dz


@compiled
def farthest_point_sample(points: ndarray, out: ndarray) -> None:
    for item in range(len(points)):
        cloud = points[item]
        indices, members, boxes = _make_buckets(cloud)
        count = len(indices)
        bounds = np.empty(count, float32)
        gaps = np.empty((count, BUCKET), float32)  # From each point to the sample.
        widest, holders = np.empty(count, float32), np.zeros(count, int32)  # In each bucket.
        gap_bits, widest_bits = gaps.view(int32), widest.view(int32)
        for bucket in range(count):
            widest[bucket] = np.inf
            for j in range(BUCKET):
                gaps[bucket, j] = 0 if indices[bucket, j] == _NO_INDEX else np.inf

        latest = int32(0)
        for step in range(out.shape[1]):
            out[item, step] = latest
            x, y, z = cloud[latest, 0], cloud[latest, 1], cloud[latest, 2]
            _measure_boxes(boxes, x, y, z, bounds)
            for bucket in range(count):
                if bounds[bucket] >= widest[bucket]:
                    continue
                for j in range(BUCKET):
                    gap, distance = gaps[bucket, j], _distance(members, bucket, j, x, y, z)
                    gaps[bucket, j] = distance if distance < gap else gap
                top, holder = int32(0), int32(_NO_INDEX)
                for j in range(BUCKET):
                    top = max(top, gap_bits[bucket, j])
                for j in range(BUCKET):
                    index = indices[bucket, j]
                    holder = min(holder, index if gap_bits[bucket, j] == top else int32(_NO_INDEX))
                widest_bits[bucket], holders[bucket] = top, holder

            top, latest = int32(0), int32(_NO_INDEX)
            for bucket in range(count):
                top = max(top, widest_bits[bucket])
            for bucket in range(count):
                holder = holders[bucket]
                latest = min(latest, holder if widest_bits[bucket] == top else int32(_NO_INDEX))


@compiled
def knn(queries: ndarray, points: ndarray, out: ndarray) -> None:
    k = out.shape[2]
    distances = np.empty(BUCKET, float32)
    distance_bits = distances.view(int32)
    # A key is a distance's bits above its point's index. The best k are kept in order.
    best, keys = np.empty(k, np.int64), np.empty(BUCKET, np.int64)
    unfilled = 0x7F800000 << 32  # Infinitely far, at index 0.
    for item in range(len(points)):
        indices, members, boxes = _make_buckets(points[item])
        count = len(indices)
        bounds = np.empty(count, float32)
        bound_bits = bounds.view(int32)
        for query in range(queries.shape[1]):
            x, y, z = queries[item, query, 0], queries[item, query, 1], queries[item, query, 2]
            _measure_boxes(boxes, x, y, z, bounds)
            least, closest = int32(_NO_INDEX), int32(count - 1)
            for bucket in range(count):
                least = min(least, bound_bits[bucket])
            for bucket in range(count):
                closest = min(closest, int32(bucket if bound_bits[bucket] == least else count))
            for rank in range(k):
                best[rank] = unfilled

            # The closest bucket comes first, so that most others are ruled out.
            reach = np.int64(unfilled >> 32)
            for turn in range(count):
                bucket = int(closest) + turn - (count if closest + turn >= count else 0)
                if bound_bits[bucket] > reach:
                    continue
                for j in range(BUCKET):
                    distances[j] = abs(_distance(members, bucket, j, x, y, z))  # NaN has a sign.
                if k == 1:
                    for j in range(BUCKET):
                        reach = min(reach, distance_bits[j])
                found = 0
                for j in range(BUCKET):
                    keys[found] = np.int64(distance_bits[j]) << 32 | indices[bucket, j]
                    found += distance_bits[j] <= reach
                for j in range(found):
                    key, rank = keys[j], k - 1
                    if key < best[rank]:
                        while rank > 0 and best[rank - 1] > key:
                            best[rank] = best[rank - 1]
                            rank -= 1
                        best[rank] = key
                reach = best[k - 1] >> 32
            for rank in range(k):
                out[item, query, rank] = best[rank] & _NO_INDEX


@compiled
def ball_query(centres: ndarray, points: ndarray, out: ndarray, inner: float, outer: float) -> None:
    """``inner`` and ``outer`` are squared radii."""
    size, k = points.shape[1], out.shape[2]
    distances, hits = np.empty(BUCKET, float32), np.empty(size + BUCKET, int32)
    # One bit a point: reading the marks back puts the hits in order without sorting them.
    marks = np.zeros(size // 32 + 1, np.int64)
    for item in range(len(points)):
        indices, members, boxes = _make_buckets(points[item])
        bounds = np.empty(len(indices), float32)
        for query in range(centres.shape[1]):
            x, y, z = centres[item, query, 0], centres[item, query, 1], centres[item, query, 2]
            _measure_boxes(boxes, x, y, z, bounds)
            found = 0
            for bucket in range(len(bounds)):
                if bounds[bucket] > outer:
                    continue
                for j in range(BUCKET):
                    distances[j] = _distance(members, bucket, j, x, y, z)
                for j in range(BUCKET):
                    hits[found] = indices[bucket, j]
                    found += (distances[j] == 0) | (distances[j] >= inner) & (distances[j] < outer)
            for j in range(found):
                marks[hits[j] >> 5] |= 1 << (hits[j] & 31)

            found = 0
            for word in range(len(marks)):
                bits, marks[word] = marks[word], 0
                while bits and found < k:
                    lowest = bits & -bits
                    exponent = (np.float64(lowest).view(np.int64) >> 52) - 1023
                    out[item, query, found] = word * 32 + exponent
                    bits, found = bits ^ lowest, found + 1
            first = out[item, query, 0] if found else 0
            for rank in range(found, k):
                out[item, query, rank] = first
