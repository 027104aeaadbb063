"""KITTI's scores for a camera detector, by mmdet3d's evaluator."""

from collections.abc import Sequence

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from pimae.errors import UserError
from pimae.registry import METRICS

# The classes that KITTI scores, in the evaluator's order, each with its loose 3D IoU.
_LOOSE = {'Car': 0.5, 'Pedestrian': 0.25, 'Cyclist': 0.25}
_HARD, _METRIC_3D = 2, 2


@METRICS.register_module()
class KittiMetric(BaseMetric):
    """The keys of mmdet3d's ``KittiMetric``, and each class's ``3D_recall_hard_loose``.

    The truth comes with the samples, so there is no file to name. As in KITTI's own kit, the 2D box
    that decides a detection's difficulty is the predicted one, not the 3D box's projection.
    """

    default_prefix = 'Kitti metric'

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        names = np.array(self.dataset_meta['classes'])
        for sample in data_samples:
            if sample['eval_ann_info'] is None:
                raise UserError(f'{sample["img_path"]}: has no labels to be scored against')
            found = sample['pred_instances_3d']
            boxes = found['bboxes_3d'].tensor.cpu().double().numpy()
            detections = {
                'name': names[found['labels_3d'].cpu().numpy()],
                'score': found['scores_3d'].cpu().double().numpy(),
                'bbox': sample['pred_instances']['bboxes'].cpu().double().numpy(),
                'location': boxes[:, :3],
                'dimensions': boxes[:, 3:6],
                'rotation_y': boxes[:, 6],
                'alpha': boxes[:, 6] - np.arctan2(boxes[:, 0], boxes[:, 2]),
            }
            self.results.append((sample['eval_ann_info'], detections))

    def compute_metrics(self, results: list[tuple[dict, dict]]) -> dict[str, float]:
        # Here, as mmdet3d.evaluation takes a second to import the kits of nuScenes and Lyft.
        from mmdet3d.evaluation.functional.kitti_utils import eval_class, kitti_eval

        truth, detections = map(list, zip(*results, strict=True))
        classes = [name for name in self.dataset_meta['classes'] if name in _LOOSE]
        if not classes:
            raise UserError(f'KITTI scores only {", ".join(_LOOSE)}, and the model has none')
        table, scores = kitti_eval(truth, detections, classes)
        print_log(table, 'current')
        labels = [list(_LOOSE).index(name) for name in classes]
        overlaps = np.tile([_LOOSE[name] for name in classes], (1, 3, 1))
        recall = eval_class(truth, detections, labels, [_HARD], _METRIC_3D, overlaps)['recall']
        for name, curve in zip(classes, recall, strict=True):
            scores[f'KITTI/{name}_3D_recall_hard_loose'] = 100 * curve.max()
        return {f'pred_instances_3d/{key}': round(float(x), 4) for key, x in scores.items()}
