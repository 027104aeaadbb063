"""CPU loops that try every pair, or that read points at given indices."""

from functools import partial
from typing import Any

import numpy as np
from numba import njit
from numpy import float32, int32, ndarray

# Leaving out the wrappers that nothing calls shortens the first run's compiling.
_jit: Any = partial(njit, error_model='numpy', no_cfunc_wrapper=True)
compiled = _jit(cache=True, nogil=True)
inner = _jit(no_cpython_wrapper=True, forceinline=True)  # for what only compiled code calls


@compiled
def nearest(queries: ndarray, points: ndarray, out: ndarray) -> None:
    count = queries.shape[1]
    near = np.empty((3, count), float32)  # The queries are the vector's lanes.
    least, holders = np.empty(count, float32), np.empty(count, int32)
    for item in range(len(points)):
        for j in range(count):
            for axis in range(3):
                near[axis, j] = queries[item, j, axis]
            least[j], holders[j] = np.inf, 0
        for i in range(points.shape[1]):
            x, y, z = points[item, i, 0], points[item, i, 1], points[item, i, 2]
            for j in range(count):
                dx, dy, dz = near[0, j] - x, near[1, j] - y, near[2, j] - z
                distance, known, holder = dx * dx + dy * dy + dz * dz, least[j], holders[j]
                holders[j] = max(holder, int32(i if distance < known else 0))
                least[j] = distance if distance < known else known
        for j in range(count):
            out[item, j, 0] = holders[j]


@inner
def bits(value: float) -> int32:
    """An int32 that orders as a squared distance does, with NaN last."""
    return float32(abs(value)).view(int32)  # NaN may have a sign.


@compiled
def small_chamfer(a: ndarray, b: ndarray, a_to_b: ndarray, b_to_a: ndarray) -> None:
    """Both sides' least squared distances, as ``bits``, from one pass over the pairs."""
    count = a.shape[1]
    lanes = np.empty((3, count), float32)
    for item in range(len(a)):
        for j in range(count):
            for axis in range(3):
                lanes[axis, j] = a[item, j, axis]
            a_to_b[item, j] = 2**31 - 1
        for i in range(b.shape[1]):
            x, y, z, least = b[item, i, 0], b[item, i, 1], b[item, i, 2], int32(2**31 - 1)
            for j in range(count):
                dx, dy, dz = lanes[0, j] - x, lanes[1, j] - y, lanes[2, j] - z
                distance = bits(dx * dx + dy * dy + dz * dz)
                a_to_b[item, j], least = min(a_to_b[item, j], distance), min(least, distance)
            b_to_a[item, i] = least


@compiled
def squared_distances(queries: ndarray, points: ndarray, indices: ndarray, out: ndarray) -> None:
    for item in range(len(points)):
        for query in range(queries.shape[1]):
            x, y, z = queries[item, query, 0], queries[item, query, 1], queries[item, query, 2]
            for rank in range(indices.shape[2]):
                i = np.uint64(indices[item, query, rank])
                dx, dy, dz = points[item, i, 0] - x, points[item, i, 1] - y, points[item, i, 2] - z
                out[item, query, rank] = dx * dx + dy * dy + dz * dz


@compiled
def points_in_boxes(points: ndarray, boxes: ndarray, out: ndarray) -> None:
    count = boxes.shape[1]
    table = np.empty((8, count), float32)
    for item in range(len(points)):
        for box in range(count):
            for axis in range(3):
                table[axis, box] = boxes[item, box, axis]
                table[3 + axis, box] = boxes[item, box, 3 + axis] / 2
            table[6, box], table[7, box] = np.cos(boxes[item, box, 6]), np.sin(boxes[item, box, 6])
        for i in range(points.shape[1]):
            x, y, z = points[item, i, 0], points[item, i, 1], points[item, i, 2]
            for box in range(count):
                east, north = x - table[0, box], y - table[1, box]
                cos, sin = table[6, box], table[7, box]
                out[item, i, box] = (
                    (abs(east * cos + north * sin) < table[3, box])
                    & (abs(north * cos - east * sin) < table[4, box])
                    & (abs(z - table[2, box]) <= table[5, box])
                )
