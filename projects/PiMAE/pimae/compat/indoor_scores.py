"""mmdet3d's indoor evaluation has two faults in the scores that ``eval_map_recall`` hands on.

A predicted class with no ground truth scores NaN, and makes the mean NaN. And each score is an
array of one element that is passed to ``float``, which is an error from numpy 2.4.
"""

from typing import Any

import numpy as np


class _Score(np.ndarray):
    def __float__(self) -> float:
        return float(self.item())


def repair(indoor_eval: Any) -> None:
    original = indoor_eval.eval_map_recall

    def eval_map_recall(pred: dict, gt: dict, ovthresh: list[float] | None = None) -> tuple:
        scorable = {label: scenes for label, scenes in gt.items() if any(map(len, scenes.values()))}
        recall, precision, scores = original(pred, scorable, ovthresh)
        scores = [{label: ap.view(_Score) for label, ap in row.items()} for row in scores]
        return recall, precision, scores

    indoor_eval.eval_map_recall = eval_map_recall
