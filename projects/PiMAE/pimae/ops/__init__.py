"""Point cloud operators for any device: channels last, int64 indices, float32 under autocast."""

from pimae.ops.boxes import points_in_boxes, rotated_overlap
from pimae.ops.dispatch import can_compile_kernels, serving_kernels
from pimae.ops.grouping import group, interpolate
from pimae.ops.neighbours import Chamfer, Neighbours, ball_query, chamfer, knn
from pimae.ops.projection import Projection, project
from pimae.ops.sampling import farthest_point_sample

__all__ = [
    'Chamfer',
    'Neighbours',
    'Projection',
    'ball_query',
    'can_compile_kernels',
    'chamfer',
    'farthest_point_sample',
    'group',
    'interpolate',
    'knn',
    'points_in_boxes',
    'project',
    'rotated_overlap',
    'serving_kernels',
]
