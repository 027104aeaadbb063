"""mmdet's DETR head, with a loss that waits for the device once a step."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import dense_heads as host
from mmengine.structures import InstanceData
from torch import Tensor

from pimae.errors import UserError
from pimae.models.losses.image_boxes import box_losses, match, pad_image_targets
from pimae.registry import MODELS


@MODELS.register_module()
class DETRHead(host.DETRHead):
    """The host's layers, predictions and loss values. The host matches each image in each block.

    Args:
        weights: Of ``label``, ``l1`` and ``giou``, in the matching and in the loss.
        background: The weight of an unmatched query in the classification loss.
    """

    def __init__(
        self,
        num_classes: int,
        weights: dict[str, float],
        background: float = 0.1,
        embed_dims: int = 256,
        train_cfg: Any = None,
        test_cfg: dict | None = None,
    ):
        if train_cfg:
            raise UserError('pimae.DETRHead matches by its `weights`: set model.train_cfg=None')
        super().__init__(
            num_classes,
            embed_dims,
            loss_cls=dict(type='mmdet.CrossEntropyLoss'),
            train_cfg=None,
            test_cfg=test_cfg or {},
        )
        self.weights = weights
        self.background = background

    def forward(self, hidden_states: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (L, B, Q, C + 1), the background last, and boxes (L, B, Q, 4), in float32."""
        # bf16 would round the edge of a box by several pixels.
        with torch.autocast(hidden_states.device.type, enabled=False):
            return super().forward(hidden_states.float())

    def loss_by_feat(
        self,
        logits: Tensor,
        boxes: Tensor,
        instances: Sequence[InstanceData],
        metas: Sequence[dict],
    ) -> dict[str, Tensor]:
        """The weighted losses, each summed over the decoder's blocks."""
        targets = pad_image_targets(instances, metas)
        true, labels = targets.take(match(logits.softmax(-1), boxes, targets, self.weights))
        matched = labels >= 0
        l1, giou = box_losses(boxes, true, matched)
        labels = torch.where(matched, labels, self.num_classes)
        entropy = F.cross_entropy(logits.movedim(-1, 1), labels, reduction='none')
        weight = torch.where(matched, 1.0, self.background)
        label = ((entropy * weight).sum((1, 2)) / weight.sum((1, 2)).clamp(min=1)).sum()
        losses = dict(label=label, l1=l1, giou=giou)
        return {f'loss_{name}': self.weights[name] * loss for name, loss in losses.items()}
