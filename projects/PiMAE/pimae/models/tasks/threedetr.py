"""3DETR (Misra et al., ICCV 2021) as an mmdet3d detector."""

import torch
from mmdet3d.models import Base3DDetector
from mmdet3d.structures import Det3DDataSample
from torch import Tensor

from pimae.models.backbones.threedetr import EncodedCloud
from pimae.models.boxes import Proposals, pad_targets
from pimae.models.postprocess import select_boxes
from pimae.registry import MODELS


@MODELS.register_module()
class ThreeDETR(Base3DDetector):
    """Detect boxes in clouds that all have the same number of points.

    Args:
        backbone: Config of a module from (B, N, 3 + F) points to an :class:`EncodedCloud`.
        bbox_head: Config of a head with ``loss`` and ``propose``.
        test_cfg: Thresholds for :func:`select_boxes`.
    """

    def __init__(
        self,
        backbone: dict,
        bbox_head: dict,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ):
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = MODELS.build(backbone)
        self.bbox_head = MODELS.build(bbox_head)
        self.test_cfg = test_cfg or {}

    def extract_feat(self, inputs: dict) -> EncodedCloud:
        """Encode ``inputs['points']``, a list of clouds."""
        return self.backbone(torch.stack(inputs['points']))

    def _forward(self, inputs: dict, samples: list[Det3DDataSample] | None = None) -> Proposals:
        return self.bbox_head.propose(self.extract_feat(inputs))

    def loss(self, inputs: dict, samples: list[Det3DDataSample]) -> dict[str, Tensor]:
        """The head's weighted losses."""
        cloud = self.extract_feat(inputs)
        return self.bbox_head.loss(cloud, pad_targets(samples, cloud.centres.device))

    def predict(self, inputs: dict, samples: list[Det3DDataSample]) -> list[Det3DDataSample]:
        """Set each sample's ``pred_instances_3d``."""
        xyz = torch.stack([points[:, :3] for points in inputs['points']])
        detections = select_boxes(xyz, *self._forward(inputs), **self.test_cfg)
        return self.add_pred_to_datasample(samples, detections)
