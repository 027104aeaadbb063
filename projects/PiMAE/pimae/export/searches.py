"""The point searches in standard ONNX operators, so that a graph needs no plugin.

Distances are summed in the order that the kernels use, so that both break near ties alike.
"""

from typing import Any

import torch
from onnxscript import FLOAT, INT64, ir, opset18, script
from torch import Tensor, nn

op: Any = opset18  # Its annotations leave out the literals that a script may pass.
# Of any rank: without the index, these would declare scalars.
Floats: Any = FLOAT[...]  # type: ignore[misc]
Integers: Any = INT64[...]  # type: ignore[misc]


@script()
def _squared_distances(queries: Floats, planes: Floats) -> Floats:
    """(B, Q, N) from ``queries`` (B, Q, 3) to points given as ``planes`` (3, B, 1, N)."""
    x = op.Gather(queries, [0], axis=2) - op.Gather(planes, 0)
    y = op.Gather(queries, [1], axis=2) - op.Gather(planes, 1)
    z = op.Gather(queries, [2], axis=2) - op.Gather(planes, 2)
    return x * x + y * y + z * z


@script()
def _as_planes(points: Floats) -> Floats:
    return op.Unsqueeze(op.Transpose(points, perm=[2, 0, 1]), [2])


@script()
def _sample(points: Floats, steps: Integers) -> Integers:
    planes = _as_planes(points)
    distances = _squared_distances(op.Gather(points, [0], axis=1), planes)
    picked = op.ArgMin(distances, axis=2, keepdims=0)  # index 0, for each cloud
    for _step in range(steps):
        farthest = op.ArgMax(distances, axis=2)
        latest = op.GatherND(points, farthest, batch_dims=1)
        distances = op.Min(distances, _squared_distances(latest, planes))
        picked = op.Concat(picked, op.Squeeze(farthest, [2]), axis=1)
    return picked


@script()
def _first_inside(
    centres: Floats, planes: Floats, k: Integers, low: Floats, high: Floats
) -> Integers:
    distances = _squared_distances(centres, planes)
    inside = op.Or(distances == 0.0, op.And(distances >= low, distances < high))
    # Of equal values, TopK takes those with the lowest indices first.
    found, indices = op.TopK(op.Cast(inside, to=FLOAT.dtype), k)
    return op.Where(found > 0.0, indices, op.Gather(indices, [0], axis=2))


@script()
def _query_balls(
    centres: Floats, points: Floats, k: Integers, low: Floats, high: Floats
) -> Integers:
    # Sixteen centres at a time: the whole table of distances would take hundreds of megabytes.
    planes = _as_planes(points)
    indices = _first_inside(op.Slice(centres, [0], [16], [1]), planes, k, low, high)
    later_parts = (op.Gather(op.Shape(centres), 1) - 1) / 16
    for part in range(later_parts):
        start = op.Unsqueeze((part + 1) * 16, [0])
        some = op.Slice(centres, start, start + 16, [1])
        indices = op.Concat(indices, _first_inside(some, planes, k, low, high), axis=1)
    return indices


def _farthest_point_sample(points: Floats, count: int) -> Integers:
    return _sample(points, op.Constant(value_int=count - 1))


def _knn(queries: Floats, points: Floats, k: int = 1) -> Integers:
    distances = _squared_distances(queries, _as_planes(points))
    return op.TopK(distances, op.Constant(value_ints=[k]), largest=0)[1]


def _ball_query(centres: Floats, points: Floats, k: int, inner: float, outer: float) -> Integers:
    low, high = (op.Constant(value_float=radius**2) for radius in (inner, outer))
    return _query_balls(centres, points, op.Constant(value_ints=[k]), low, high)


def trace(module: nn.Module, inputs: dict[str, Tensor], **options: Any) -> Any:
    """``torch.onnx.export`` for a module that calls ``pimae.ops``, giving an ``ONNXProgram``."""
    translations: dict[Any, Any] = {
        torch.ops.pimae.farthest_point_sample.default: _farthest_point_sample,
        torch.ops.pimae.knn.default: _knn,
        torch.ops.pimae.nearest.default: _knn,
        torch.ops.pimae.ball_query.default: _ball_query,
    }
    program: Any = torch.onnx.export(
        module.eval(),
        (),
        kwargs=inputs,
        input_names=list(inputs),
        custom_translation_table=translations,
        opset_version=op.version,
        dynamo=True,
        optimize=False,
        verbose=False,
        **options,
    )
    # The exporter leaves out functions that only other functions call. Optimising inlines them.
    for helper in (_as_planes, _squared_distances, _first_inside):
        function = ir.serde.deserialize_function(helper.to_function_proto())
        program.model.functions[function.identifier()] = function
    program.optimize()
    return program
