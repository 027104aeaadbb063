"""mmdet3d's ``kitti_eval`` fails on some lists of frames, and compiles afresh in every process.

It reads the first object of a frame that may have none, and cuts a multiple of 199 frames into
parts of which the last is empty.
"""

import sys
from collections.abc import Sequence
from functools import wraps
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

# An object of a class that no score looks at, and with KITTI's mark for an unknown angle.
_BYSTANDER = {
    'name': np.array(['Misc']),
    'alpha': np.array([-10.0]),
    'bbox': np.zeros((1, 4)),
    **dict.fromkeys(('dimensions', 'location'), np.zeros((1, 3))),
    **dict.fromkeys(('truncated', 'occluded', 'rotation_y'), np.zeros(1)),
}


def _widen(frame: dict) -> dict:
    """The frame in float64, as every other mix of types costs seconds of compiling."""
    keys = frame.keys() & {'bbox', 'alpha', 'score', 'location', 'dimensions', 'rotation_y'}
    return frame | {key: np.ascontiguousarray(frame[key], np.float64) for key in keys}


def repair(module: Any) -> None:
    evaluate, split = module.kitti_eval, module.get_split_parts

    @wraps(evaluate)
    def kitti_eval(
        gt_annos: list[dict],
        dt_annos: list[dict],
        current_classes: Any,
        eval_types: Sequence[str] = ('bbox', 'bev', '3d'),
    ) -> tuple[str, dict]:
        truth = [_widen(frame) if len(frame['name']) else _BYSTANDER for frame in gt_annos]
        return evaluate(truth, list(map(_widen, dt_annos)), current_classes, list(eval_types))

    module.get_split_parts = lambda num, num_part: list(filter(None, split(num, num_part)))
    module.gc = SimpleNamespace(collect=lambda: 0)  # Its collections add a second to each scoring.
    for name, function in list(vars(module).items()):
        if is_jitted(function):
            setattr(module, name, numba.njit(cache=True)(function.py_func))
    # mmdet3d may have been imported before pimae, and have handed the function on.
    for name, holder in list(sys.modules.items()):
        if name.startswith('mmdet3d.evaluation') and vars(holder).get('kitti_eval') is evaluate:
            vars(holder)['kitti_eval'] = kitti_eval
