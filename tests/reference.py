"""Naive versions of the operators for one numpy cloud. They share no code with ``pimae.ops``."""

import numpy as np
from shapely import affinity, box


def squared_distances(point, cloud):
    x, y, z = (cloud - point).T
    return x * x + y * y + z * z


def farthest_point_sample(cloud, count):
    picked, gaps = [0], np.full(len(cloud), np.inf, cloud.dtype)
    while len(picked) < count:
        gaps = np.minimum(gaps, squared_distances(cloud[picked[-1]], cloud))
        picked.append(int(gaps.argmax()))
    return picked


def knn(queries, cloud, k):
    return [
        squared_distances(query, cloud).argsort(kind='stable')[:k].tolist() for query in queries
    ]


def ball_query(centres, cloud, radius, k, min_radius=0):
    inner, outer = np.float32(min_radius**2), np.float32(radius**2)
    balls = []
    for centre in centres:
        distances = squared_distances(centre, cloud)
        found = np.flatnonzero((distances == 0) | ((inner <= distances) & (distances < outer)))
        found = found[:k].tolist() or [0]
        balls.append(found + found[:1] * (k - len(found)))
    return balls


def rectangle(x, y, length, width, yaw):
    upright = box(-length / 2, -width / 2, length / 2, width / 2)
    return affinity.translate(affinity.rotate(upright, yaw, (0, 0), use_radians=True), x, y)


def overlap(a, b):
    # The grid keeps GEOS right where edges all but coincide.
    return rectangle(*a).intersection(rectangle(*b), grid_size=1e-9).area


def point_in_box(point, solid):
    x, y, z, length, width, height, yaw = solid
    local = complex(point[0] - x, point[1] - y) * np.exp(-1j * yaw)
    return (
        abs(local.real) < length / 2
        and abs(local.imag) < width / 2
        and (abs(point[2] - z) <= height / 2)
    )
