"""The detectors of facebookresearch/3detr, and of PiMAE's fork of it."""

import torch
from mmengine.config import Config

from pimae.engine.released.common import (
    Converted,
    Rules,
    Weights,
    count_blocks,
    rename,
    shipped_config,
)
from pimae.errors import UserError
from pimae.io import sunrgbd
from pimae.prepare import scannet

# The data sets of the released code, by their numbers of classes and of angle bins.
_DATASETS = {(10, 12): ('sunrgbd', sunrgbd.CLASSES), (18, 1): ('scannet', scannet.CLASSES)}
_POOLS = {'tokenizer': 'pre_encoder', 'downsample': 'encoder.interim_downsampling'}
_HEADS = dict(
    label='sem_cls', centre='center', size='size', bin='angle_cls', residual='angle_residual'
)
_POINT_DEPTH = 3  # Later encoder blocks are the ones that take PiMAE's shared encoder.


def convert_3detr(weights: Weights, args: dict) -> Converted:
    """Convert the tensors. ``args``, the training options, give what their shapes cannot."""
    counts = [len(weights[f'{_head(name)}.8.bias']) for name in ('label', 'bin')]
    classes, bins = counts[0] - 1, counts[1]
    if (classes, bins) not in _DATASETS:
        raise UserError(
            f'{classes} classes and {bins} angle bins are neither SUN RGB-D nor ScanNet'
        )
    if weights['pre_encoder.mlp_module.layer0.conv.weight'].shape[1] != 3:
        raise UserError('it was trained with --use_color, and only models of xyz alone are read')
    dataset, names = _DATASETS[classes, bins]
    cfg = _config(weights, dataset)
    _use_args(cfg, args)

    # Its headings turn clockwise, and ours anticlockwise.
    mirrored = -torch.arange(bins) % bins
    for name, sign in (('bin', 1), ('residual', -1)):
        for key in (f'{_head(name)}.8.weight', f'{_head(name)}.8.bias'):
            weights[key] = sign * weights[key][mirrored]
    return Converted(rename(weights, _names(count_blocks(weights, 'encoder.layers'))), cfg, names)


def _head(name: str) -> str:
    return f'mlp_heads.{_HEADS[name]}_head.layers'


def _config(weights: Weights, dataset: str) -> Config:
    cfg = shipped_config(f'3detr_{dataset}')
    model, head = cfg.model, cfg.model.bbox_head
    if f'{_POOLS["downsample"]}.mlp_module.layer0.conv.weight' in weights:
        masked = shipped_config('3detr_masked_sunrgbd').model
        model.backbone, model.init_cfg.modules = masked.backbone, masked.init_cfg.modules
        head.projection_depth = masked.bbox_head.projection_depth
    for ours, theirs in _POOLS.items():
        if ours in model.backbone:
            layers = (weights[f'{theirs}.mlp_module.layer{i}.conv.weight'] for i in range(3))
            model.backbone[ours].widths = tuple(map(len, layers))

    depth = count_blocks(weights, 'encoder.layers')
    depths = dict(points=min(depth, _POINT_DEPTH), shared=max(depth - _POINT_DEPTH, 0))
    ffn_width, head.in_width = weights['encoder.layers.0.linear1.weight'].shape
    for name, stack in model.backbone.encoder.items():
        stack.update(depth=depths[name], width=head.in_width, ffn_width=ffn_width)
    head.decoder.ffn_width, head.decoder.width = weights['decoder.layers.0.linear1.weight'].shape
    head.decoder.depth = count_blocks(weights, 'decoder.layers')
    if head.decoder.width != head.in_width:  # Its projection then has other widths than ours.
        raise UserError('its --enc_dim and --dec_dim differ, and only equal widths are read')
    return cfg


def _use_args(cfg: Config, args: dict) -> None:
    backbone, head = cfg.model.backbone, cfg.model.bbox_head
    places = [(head, 'num_queries', 'nqueries'), (head.decoder, 'heads', 'dec_nhead')]
    places += [(stack, 'heads', 'enc_nhead') for stack in backbone.encoder.values()]
    for node, key, option in [*places, (backbone.tokenizer, 'count', 'preenc_npoints')]:
        node[key] = args.get(option, node[key])
        if type(node[key]) is not int or node[key] < 1:
            raise UserError(f'its --{option} is not a positive whole number')
    if 'downsample' in backbone:
        backbone.downsample.count = backbone.tokenizer.count // 2
    activation = args.get('enc_activation', 'relu')
    if activation not in ('relu', 'gelu'):
        raise UserError(f'its --enc_activation is {activation}, not relu or gelu')
    for stack in backbone.encoder.values():
        stack.activation = activation


def _names(encoder_depth: int) -> Rules:
    rules = [
        ('pos_embedding.gauss_B', 'bbox_head.position.frequencies'),
        ('query_projection.layers', 'bbox_head.query_projection'),
        (r'decoder.layers.(\d+).norm2', r'bbox_head.decoder.blocks.\1.cross_norm'),
        ('decoder.layers', 'bbox_head.decoder.blocks'),
        ('decoder.norm', 'bbox_head.norm'),
    ]
    for i in range(encoder_depth):
        stack, index = ('points', i) if i < _POINT_DEPTH else ('shared', i - _POINT_DEPTH)
        rules.append((rf'encoder.layers.{i}\b', f'backbone.encoder.{stack}.blocks.{index}'))
    for ours, theirs in _POOLS.items():
        layer, pool = rf'{theirs}.mlp_module.layer(\d)', rf'backbone.{ours}.pool.layers.\1'
        rules += [(f'{layer}.conv', f'{pool}.linear'), (f'{layer}.bn.bn', f'{pool}.norm')]
    # Its MLPs number every module: convolution, batch norm, ReLU and, in the heads, dropout.
    for offset, part in enumerate(('linear', 'norm')):
        for i in range(3):
            theirs = f'encoder_to_decoder_projection.layers.{3 * i + offset}'
            rules.append((theirs, f'bbox_head.projection.{i}.{part}'))
        for name in _HEADS:
            for i in range(2):
                theirs = f'{_head(name)}.{4 * i + offset}'
                rules.append((theirs, f'bbox_head.heads.{name}.{i}.{part}'))
    return rules + [(f'{_head(name)}.8', f'bbox_head.heads.{name}.2') for name in _HEADS]
