"""The pre-training model of BLVLab/PiMAE."""

import torch
from mmengine.config import Config

from pimae.engine.recipe import datasets
from pimae.engine.released.common import Converted, Weights, count_blocks, rename, shipped_config
from pimae.errors import UserError
from pimae.layers.position import sincos_grid

_POINTS = 'pc_branch.MAE_encoder'
_NEVER_APPLIED = (
    'norm.',
    'fusion_proj.',
    f'{_POINTS}.norm.',
    'img_branch.norm.',
    'img_branch.cls_token',
)
_NAMES = (
    (f'{_POINTS}.encoder.first_conv.0', 'backbone.points.embed.fc1'),
    (f'{_POINTS}.encoder.first_conv.1', 'backbone.points.embed.norm1'),
    (f'{_POINTS}.encoder.first_conv.3', 'backbone.points.embed.fc2'),
    (f'{_POINTS}.encoder.second_conv.0', 'backbone.points.embed.fc3'),
    (f'{_POINTS}.encoder.second_conv.1', 'backbone.points.embed.norm3'),
    (f'{_POINTS}.encoder.second_conv.3', 'backbone.points.embed.fc4'),
    (f'{_POINTS}.pos_embed.0', 'backbone.points.position.fc1'),
    (f'{_POINTS}.pos_embed.2', 'backbone.points.position.fc2'),
    (f'{_POINTS}.blocks.layers', 'backbone.points.encoder.blocks'),
    ('modality_pc_embedding', 'backbone.points.modality'),
    ('img_branch.patch_embed.proj', 'backbone.image.embed'),
    ('img_branch.blocks', 'backbone.image.encoder.blocks'),
    ('modality_img_embedding', 'backbone.image.modality'),
    ('cls_token', 'backbone.shared.cls_token'),
    ('blocks.layers', 'backbone.shared.encoder.blocks'),
    ('decoder_modality_pc_embed', 'neck.shared.modality.points'),
    ('decoder_modality_img_embed', 'neck.shared.modality.image'),
    ('decoder_blocks', 'neck.shared.decoder.blocks'),
    ('decoder_norm', 'neck.shared.norm'),
    ('pc_branch.decoder_embed', 'neck.specific.points.embed'),
    ('pc_branch.mask_token', 'neck.specific.points.mask_token'),
    ('pc_branch.decoder_pos_embed.0', 'neck.specific.points.position.fc1'),
    ('pc_branch.decoder_pos_embed.2', 'neck.specific.points.position.fc2'),
    ('pc_branch.MAE_decoder.blocks', 'neck.specific.points.decoder.blocks'),
    ('pc_branch.MAE_decoder.norm', 'neck.specific.points.norm'),
    ('img_branch.decoder_embed', 'neck.specific.image.embed'),
    ('img_branch.mask_token', 'neck.specific.image.mask_token'),
    ('img_branch.decoder_blocks', 'neck.specific.image.decoder.blocks'),
    ('img_branch.decoder_norm', 'neck.specific.image.norm'),
    ('pc_branch.increase_dim.0', 'heads.points.predict'),
    ('img_branch.decoder_pred', 'heads.image.predict'),
    ('increase_dim_feat.0', 'heads.cross.predict'),
)
_STACKS = {
    'backbone.points.depth': f'{_POINTS}.blocks.layers',
    'backbone.image.depth': 'img_branch.blocks',
    'backbone.shared_depth': 'blocks.layers',
    'neck.shared_depth': 'decoder_blocks',
    'neck.points.depth': 'pc_branch.MAE_decoder.blocks',
    'neck.image.depth': 'img_branch.decoder_blocks',
}
_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def convert_pimae(weights: Weights, args: dict) -> Converted:
    """Convert the tensors. The file holds no ``args``, so widths and heads are the paper's."""
    weights = {key: value for key, value in weights.items() if not key.startswith(_NEVER_APPLIED)}
    cfg = _config(weights)
    del weights['img_branch.pos_embed'], weights['img_branch.decoder_pos_embed']
    _fold_biases(weights)
    _fold_colours(weights, cfg)
    return Converted(rename(weights, _NAMES), cfg)


def _config(weights: Weights) -> Config:
    cfg = shipped_config('pretrain_sunrgbd')
    cfg.merge_from_dict({f'model.{key}': count_blocks(weights, at) for key, at in _STACKS.items()})
    patch_size = weights['img_branch.patch_embed.proj.weight'].shape[-1]
    group_size = len(weights['pc_branch.increase_dim.0.bias']) // 3
    cfg.model.backbone.image.patch_size = patch_size
    cfg.model.backbone.points.group_size = group_size
    if 'increase_dim_feat.0.bias' not in weights:
        cfg.model.heads.cross = None
    elif len(weights['increase_dim_feat.0.bias']) == 3 * group_size:
        cfg.model.heads.cross.target = 'pixels'
    rows, columns = _grid(weights, 'img_branch.pos_embed')
    _grid(weights, 'img_branch.decoder_pos_embed')
    for dataset in datasets(cfg):
        dataset['image_size'] = rows * patch_size, columns * patch_size
    return cfg


def _grid(weights: Weights, name: str) -> tuple[int, int]:
    """The rows and columns for which our model computes the stored table of positions."""
    table = weights[name][0].float()
    count, width = table.shape
    columns = max(int((table[:, width // 2] == 0).sum()), 1)  # the sine of the row
    ours = sincos_grid(count // columns, columns, width, table.device)
    if ours.shape != table.shape or not torch.allclose(ours, table, atol=1e-3):
        raise UserError(f'{name} is not the fixed sine-cosine table of the released code')
    return count // columns, columns


def _fold_biases(weights: Weights) -> None:
    """Move the biases that precede a batch norm into that norm's running mean."""
    first, second = (f'{_POINTS}.encoder.{name}_conv' for name in ('first', 'second'))
    before_join = weights.pop(f'{first}.3.bias').repeat(2)  # in the maximum, and in each point
    shifts = {
        first: weights.pop(f'{first}.0.bias'),
        second: weights.pop(f'{second}.0.bias')
        + weights[f'{second}.0.weight'].flatten(1) @ before_join,
    }
    for layers, shift in shifts.items():
        weights[f'{layers}.1.running_mean'] = weights[f'{layers}.1.running_mean'] - shift


def _fold_colours(weights: Weights, cfg: Config) -> None:
    """Make the layers that read and predict pixels work in normalised RGB.

    The released code gives BGR images the RGB statistics. With that folded into the weights, they
    see what they were trained on under any config, a fine-tuning one included.
    """
    # Per RGB channel, the released value is ours times `scale`, plus `shift`.
    scale, shift = _STD / _STD.flip(0), (_MEAN - _MEAN.flip(0)) / _STD.flip(0)
    embed = 'img_branch.patch_embed.proj'
    kernel = weights[f'{embed}.weight'].permute(0, 2, 3, 1).flip(-1)
    weights[f'{embed}.weight'] = kernel * scale
    weights[f'{embed}.bias'] = weights[f'{embed}.bias'] + (kernel * shift).sum((1, 2, 3))

    heads = ['img_branch.decoder_pred']
    if cfg.model.heads.cross is not None and cfg.model.heads.cross.target == 'pixels':
        heads.append('increase_dim_feat.0')
    for head in heads:
        rows = weights[f'{head}.weight'].flatten(1).unflatten(0, (-1, 3)).flip(1)
        bias = weights[f'{head}.bias'].unflatten(0, (-1, 3)).flip(1)
        weights[f'{head}.weight'] = (rows / scale[:, None]).flatten(0, 1)
        weights[f'{head}.bias'] = ((bias - shift) / scale).flatten()
