"""mmdet3d's GroupFree3D head, mended. Its layers, losses and checkpoint keys are the host's."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from mmdet3d.models.dense_heads import GroupFree3DHead as StockHead
from mmdet3d.structures import Det3DDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from pimae.layers.constants import constant_like
from pimae.layers.encoder import init_xavier
from pimae.layers.stand_ins import use_stand_ins
from pimae.models.boxes import Targets, pad_targets
from pimae.models.postprocess import select_boxes
from pimae.ops import group, knn, points_in_boxes
from pimae.registry import MODELS

_KEY_SEEDS = 4  # of each object, that the seed scorer learns to pick
_LEAST_SIZE = 0.01  # metres; sizes are regressed directly, so they can come out negative
_LEAST_POINTS = 6  # mmdet3d's bound for a box that is not empty
_POOLED_STAGES = {'last': slice(-1, None), 'last_three': slice(-3, None), 'all': slice(None)}


@MODELS.register_module()
class GroupFree3DHead(StockHead):
    """Trains on rotated boxes and on any number of them, and predicts for whole batches.

    A seed belongs to the object that the scene's instance and semantic masks name. Without masks
    it belongs to the box around it with the nearest centre; ``train_cfg.margin`` (metres, default
    0) widens the boxes for that test, for surfaces that noise scatters to both sides of a face.
    """

    def __init__(self, **options: Any):
        super().__init__(**options)
        use_stand_ins(self.decoder_layers)

    def init_weights(self) -> None:
        # The host means to do this, but hands tensors to a function that expects modules.
        for part in (
            self.decoder_layers,
            self.decoder_self_posembeds,
            self.decoder_cross_posembeds,
        ):
            init_xavier(part)

    def loss(
        self, points: list[Tensor], feats_dict: dict, batch_data_samples: list[Det3DDataSample]
    ) -> dict[str, Tensor]:
        # The host's `loss_by_feat` does nothing with its third argument but pass it on.
        return self.loss_by_feat(points, self(feats_dict), batch_data_samples)

    @torch.no_grad()
    def get_targets(
        self, points: list[Tensor], outputs: dict, samples: list[Det3DDataSample], *_: None
    ) -> tuple[Tensor | None, ...]:
        """The targets of the whole batch in the host's order, with None for those never read."""
        seeds, queries = outputs['seed_points'], outputs['query_points_sample_inds']
        targets = pad_targets(samples, seeds.device)
        if 'pts_instance_mask' in samples[0].get('gt_pts_seg', ()):
            claims = self._claims_by_mask(points, samples, outputs['seed_indices'], targets)
        else:
            claims = self._claims_by_box(seeds, targets)
        positive, owners = claims.take_along_dim(queries[..., None], 1).max(-1)
        boxes, labels = group(targets.boxes, owners), targets.labels.gather(1, owners)
        centres, sizes = boxes[..., :3], boxes[..., 3:6]

        bins, turns = torch.zeros_like(labels), torch.zeros_like(boxes[..., 6])
        if self.bbox_coder.with_rot:
            bins, turns = self.bbox_coder.angle2class(boxes[..., 6])
        stretches = None
        if not self.size_cls_agnostic:
            stretches = sizes / constant_like(sizes, self.bbox_coder.mean_sizes)[labels] - 1
        return (
            _key_seeds(seeds, claims, targets.boxes).long(),
            seeds.new_full(seeds.shape[:2], 1 / seeds.shape[1]),
            sizes,
            labels,
            stretches,
            bins.clamp(max=self.num_dir_bins - 1),  # Rounding can reach the bin after the last.
            turns / (math.pi / self.num_dir_bins),
            None,
            centres,
            labels,
            None,
            positive.long(),
            seeds.new_full(queries.shape, 1 / queries.shape[1]),
            positive / positive.sum().clamp(min=1),
            None,
        )

    def _claims_by_box(self, seeds: Tensor, targets: Targets) -> Tensor:
        """(B, N, T), true for the one box, if any, that each seed belongs to."""
        boxes = targets.boxes.clone()
        boxes[..., 3:6] += 2 * self.train_cfg.get('margin', 0)
        inside = points_in_boxes(seeds, boxes) & targets.present[:, None]
        distances = (seeds[:, :, None] - boxes[:, None, :, :3]).square().sum(-1)
        owners = distances.masked_fill(~inside, torch.inf).argmin(-1)
        return inside & F.one_hot(owners, boxes.shape[1]).bool()

    def _claims_by_mask(
        self, points: list[Tensor], samples: list[Det3DDataSample], seeds: Tensor, targets: Targets
    ) -> Tensor:
        """The same from masks, for ``seeds`` (B, N) that index the points.

        Masks do not say which box an instance has: it is the one nearest the instance's middle.
        """
        xyz = torch.stack(points)[..., :3]
        instances = torch.stack([sample.gt_pts_seg.pts_instance_mask for sample in samples])
        classes = torch.stack([sample.gt_pts_seg.pts_semantic_mask for sample in samples])
        instances = instances - instances.min()
        blank = xyz.new_zeros(len(xyz), int(instances.max()) + 1, 3)
        rows = instances[..., None].expand_as(xyz)
        low = blank.scatter_reduce(1, rows, xyz, 'amin', include_self=False)
        high = blank.scatter_reduce(1, rows, xyz, 'amax', include_self=False)
        middles = group((low + high) / 2, instances.gather(1, seeds))

        centres = targets.boxes[..., :3].masked_fill(~targets.present[..., None], 1e6)
        owners = knn(middles, centres, 1).indices[..., 0]
        labelled = (classes.gather(1, seeds) < self.num_classes)[..., None]
        return F.one_hot(owners, centres.shape[1]).bool() & labelled & targets.present[:, None]

    def predict_by_feat(
        self, points: list[Tensor], outputs: dict, *_: Any, **__: Any
    ) -> list[InstanceData]:
        """Pool the stages that ``test_cfg`` names, and give each surviving box once per class."""
        stages = ['proposal.', *(f's{layer}.' for layer in range(self.num_decoder_layers))]
        stages = stages[_POOLED_STAGES[self.test_cfg['prediction_stages']]]
        boxes = torch.cat([self.bbox_coder.decode(outputs, stage) for stage in stages], 1)
        boxes[..., 3:6].clamp_(min=_LEAST_SIZE)
        objectness, classes = (
            torch.cat([outputs[stage + name] for stage in stages], 1).float()
            for name in ('obj_scores', 'sem_scores')
        )
        return select_boxes(
            torch.stack(points)[..., :3],
            boxes,
            objectness.sigmoid()[..., 0],
            objectness.sigmoid() * classes.softmax(-1),
            nms_iou=self.test_cfg['nms_thr'],
            min_score=self.test_cfg['score_thr'],
            min_points=_LEAST_POINTS,
        )


def _key_seeds(seeds: Tensor, claims: Tensor, boxes: Tensor) -> Tensor:
    """(B, N), true for each object's few seeds nearest its centre, in units of its size."""
    offsets = (seeds[:, :, None] - boxes[:, None, :, :3]) / (boxes[:, None, :, 3:6] + 1e-6)
    distances = offsets.square().sum(-1).masked_fill(~claims, torch.inf)
    nearest = distances.topk(_KEY_SEEDS, dim=1, largest=False).indices
    return (torch.zeros_like(claims).scatter(1, nearest, True) & claims).any(-1)
