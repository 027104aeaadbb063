"""MonoDETR (Zhang et al. 2022) as an mmdet3d detector."""

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.structures.bbox import bbox_project
from mmdet3d.models import Base3DDetector
from mmdet3d.structures import CameraInstance3DBoxes, Det3DDataSample
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pimae.layers.stand_ins import use_stand_ins
from pimae.models.losses.monodetr import MonoPrediction, MonoTargets
from pimae.models.monocular import View
from pimae.models.necks.depth_aware import EncodedImage
from pimae.registry import MODELS


@MODELS.register_module()
class MonoDETR(Base3DDetector):
    """Detect 3D boxes in single images of one size, which come from ``pimae.WarpImage``.

    Args:
        backbone, neck: Configs of modules that together make a pyramid from stride 8 upwards.
        encoder: Config of a :class:`DepthAwareEncoder`.
        bbox_head: Config of a :class:`MonoDETRHead`.
        focal: The nominal focal length in widths of the image, near that of the training set.
        test_cfg: ``max_boxes`` an image, and the ``min_score`` of their class.
    """

    def __init__(
        self,
        backbone: dict,
        neck: dict,
        encoder: dict,
        bbox_head: dict,
        focal: float,
        test_cfg: dict,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ):
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = MODELS.build(backbone)
        self.neck = use_stand_ins(MODELS.build(neck))
        self.encoder = use_stand_ins(MODELS.build(encoder))
        self.bbox_head = MODELS.build(bbox_head)
        self.focal = focal
        self.test_cfg = test_cfg

    def extract_feat(self, inputs: dict) -> EncodedImage:
        """Encode ``inputs['imgs']`` (B, 3, H, W)."""
        return self.encoder(self.neck(self.backbone(inputs['imgs'])))

    def _forward(
        self, inputs: dict, samples: list[Det3DDataSample] | None = None
    ) -> MonoPrediction:
        height, width = inputs['imgs'].shape[2:]
        return self.bbox_head(self.extract_feat(inputs), self.focal * width, height)

    def loss(self, inputs: dict, samples: list[Det3DDataSample]) -> dict[str, Tensor]:
        """The head's weighted losses."""
        view = self._view(inputs['imgs'], samples)
        image, targets = self.extract_feat(inputs), _targets(view, samples)
        return self.bbox_head.loss(image, self.focal * view.width, view.height, targets)

    def predict(self, inputs: dict, samples: list[Det3DDataSample]) -> list[Det3DDataSample]:
        """Set each sample's ``pred_instances_3d`` and, in its original pixels, ``pred_instances``.

        Both list the same objects, on the CPU. A score is the class's chance over the scale of the
        depth's error in metres, so it can pass 1.
        """
        last = MonoPrediction(*(x[-1].cpu() for x in self._forward(inputs)))
        view = self._view(inputs['imgs'], samples)
        code = last._replace(sizes=last.sizes.clamp(min=0)).code()
        boxes, boxes_2d = view._replace(camera=view.camera.cpu()).decode(code)
        classes = last.logits.shape[-1]
        chances, ranks = last.logits.sigmoid().flatten(1).sort(descending=True, stable=True)
        found_3d, found_2d = [], []
        for i, sample in enumerate(samples):
            count = min(
                (chances[i] >= self.test_cfg['min_score']).sum(), self.test_cfg['max_boxes']
            )
            queries, labels = ranks[i, :count] // classes, ranks[i, :count] % classes
            scores = chances[i, :count] * (-last.log_scales[i, queries]).exp()
            kept = CameraInstance3DBoxes(boxes[i, queries])
            found_3d.append(InstanceData(bboxes_3d=kept, scores_3d=scores, labels_3d=labels))
            original = bbox_project(boxes_2d[i, queries], np.linalg.inv(sample.homography_matrix))
            found_2d.append(InstanceData(bboxes=original, scores=scores, labels=labels))
        return self.add_pred_to_datasample(samples, found_3d, found_2d)

    def _view(self, images: Tensor, samples: list[Det3DDataSample]) -> View:
        cameras = torch.tensor(np.stack([sample.cam2img for sample in samples])).float()
        height, width = images.shape[2:]
        return View(cameras.to(images.device, non_blocking=True), height, width, self.focal)


def _targets(view: View, samples: list[Det3DDataSample]) -> MonoTargets:
    def pad(rows: list[Tensor], value: int = 0) -> Tensor:
        table = pad_sequence(rows, batch_first=True, padding_value=value)
        return F.pad(table, (0, 0, 0, int(not table.shape[1])), value=value)

    labels = pad([sample.gt_instances_3d.labels_3d[:, None] for sample in samples], -1)[..., 0]
    code, expressible = view.encode(
        pad([sample.gt_instances_3d.bboxes_3d.tensor for sample in samples]),
        pad([sample.gt_instances.bboxes for sample in samples]),
    )
    return MonoTargets(code, labels.clamp(min=0), expressible & (labels >= 0))
