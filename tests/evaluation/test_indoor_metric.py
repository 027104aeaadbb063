import numpy as np
import pytest
import torch
from mmdet3d.evaluation import IndoorMetric as StockMetric
from mmdet3d.structures import DepthInstance3DBoxes

from pimae.bench.evaluation import make_scenes, score
from pimae.evaluation import indoor
from pimae.evaluation.indoor import IndoorMetric


def scene(truths, detections):
    """Unit cubes along x: ``truths`` are (x, label) and ``detections`` are (x, label, score)."""

    def cubes(rows):
        return DepthInstance3DBoxes([[row[0], 0, 0, 1, 1, 1, 0] for row in rows])

    return {
        'eval_ann_info': {
            'gt_bboxes_3d': cubes(truths),
            'gt_labels_3d': np.array([row[1] for row in truths]),
        },
        'pred_instances_3d': {
            'bboxes_3d': cubes(detections),
            'labels_3d': torch.tensor([row[1] for row in detections], dtype=torch.int64),
            'scores_3d': torch.tensor([row[2] for row in detections]),
        },
    }


@pytest.fixture
def printed(monkeypatch):
    lines = []
    monkeypatch.setattr(indoor, 'print_log', lambda text, _: lines.extend(text.splitlines()))
    return lines


@pytest.mark.parametrize(('count', 'seed'), [(18, 0), (18, 1), (4, 2)])
def test_scores_equal_those_of_mmdet3d(count, seed):
    scenes = make_scenes(count, seed)
    expected = score(StockMetric(), scenes)
    assert 0 < expected['mAP_0.50'] < expected['mAP_0.25'] < 0.95
    assert score(IndoorMetric(), scenes) == pytest.approx(expected, abs=1e-6)


def test_scores_by_hand():
    scenes = [
        # IoU 1/3 for the best, then an exact second claim on the same box, then a miss.
        scene([(0, 0), (5, 0)], [(0.5, 0, 0.9), (0, 0, 0.8), (9, 0, 0.7)]),
        scene([(0, 0), (3, 1)], [(0, 0, 0.6), (3, 0, 0.5)]),
        scene([], [(0, 0, 0.1)]),
        scene([(0, 0)], []),
    ]
    scores = score(IndoorMetric(), scenes)
    assert scores['a_AP_0.25'] == pytest.approx((1 / 1 + 2 / 4) / 4)
    assert scores['a_AP_0.50'] == pytest.approx((1 / 2 + 2 / 4) / 4)
    assert (scores['a_rec_0.25'], scores['b_AP_0.25']) == (0.5, 0)
    assert scores['mAP_0.25'] == pytest.approx(1.5 / 4 / 2)


def test_a_class_without_true_boxes_is_shown_as_not_scored(printed):
    scenes = [scene([(0, 0)], [(0, 0, 0.5), (0, 1, 0.9)])]
    recipe = {'kind': 'sunrgbd', 'labels': 'v1'}
    scores = score(IndoorMetric(0.25), scenes, classes=('bed', 'sofa'), recipe=recipe)
    assert scores == {'bed_AP_0.25': 1, 'bed_rec_0.25': 1, 'mAP_0.25': 1, 'mAR_0.25': 1}
    assert 'v1 labels' in printed[0]
    assert [line.split() for line in printed[2:]] == [
        ['bed', '1', '1.0000', '1.0000'],
        ['sofa', '0', 'not', 'scored'],
        ['mean', '1', '1.0000', '1.0000'],
    ]


def test_a_set_without_any_true_box_has_no_score(printed):
    assert score(IndoorMetric(), [scene([], [(0, 0, 0.5)])]) == {}
    assert printed[-1].split() == ['mean', '0', 'not', 'scored']


def test_equal_scores_rank_in_the_order_of_the_set():
    hit, miss = scene([(0, 0)], [(0, 0, 0.5)]), scene([], [(0, 0, 0.5)])
    assert score(IndoorMetric(), [hit] * 20 + [miss] * 20)['mAP_0.25'] == 1
    assert score(IndoorMetric(), [miss] * 20 + [hit] * 20)['mAP_0.25'] == 0.5
