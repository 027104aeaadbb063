"""The PiMAE encoder and 3DETR as ONNX graphs of one frame, point searches included."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmengine.config import ConfigDict
from torch import Tensor, nn

from pimae import __version__, ops
from pimae.datasets.frame_cache import Sampling
from pimae.engine.recipe import datasets
from pimae.errors import UserError, muted
from pimae.export.searches import trace
from pimae.inference.building import building
from pimae.models.backbones.threedetr import ThreeDETRBackbone
from pimae.models.tasks.pretraining import PiMAE
from pimae.models.tasks.threedetr import ThreeDETR


class _Graph(NamedTuple):
    """A module to trace, example inputs by name, and the names of its outputs."""

    module: nn.Module
    inputs: dict[str, Tensor]
    outputs: list[str]


class _Encoder(nn.Module):
    """From a cloud in any order and RGB bytes to the encoding of the unmasked frame."""

    def __init__(self, model: PiMAE, num_points: int):
        super().__init__()
        self.model = model
        self.num_points = num_points

    def forward(self, points: Tensor | None = None, image: Tensor | None = None) -> list[Tensor]:
        centres = []
        if points is not None:
            points = ops.group(points, ops.farthest_point_sample(points, self.num_points))
            centres = [points[:, : self.model.backbone.points.num_groups]]
        # The encoder reads no camera, nor the input of a branch that it lacks.
        pixels = torch.zeros(1, 1, 1, 3) if image is None else image.float()
        batch: dict[str, Any] = dict(points=points, images=pixels, camera=None, indices=[])
        encoding = self.model(**self.model.data_preprocessor(batch), mode='tensor')
        tokens = [x for x in (encoding.tokens.points, encoding.tokens.image) if x is not None]
        return [encoding.cls, *centres, *tokens]


class _Detector(nn.Module):
    """From a cloud to every query's box and scores."""

    def __init__(self, model: ThreeDETR):
        super().__init__()
        self.model = model

    def forward(self, points: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model.bbox_head.propose(self.model.backbone(points)))


def encode_onnx(
    model: nn.Module, config: ConfigDict, classes: Sequence[str] | None, source: str | Path
) -> bytes:
    """One self-contained file. Its metadata give the classes and the usual number of points."""
    if not isinstance(model, PiMAE | ThreeDETR):
        raise UserError(
            f'{source}: holds a {type(model).__name__}, but only the PiMAE encoder and 3DETR '
            'export to ONNX. Every model exports to .safetensors'
        )
    with building(config.get('default_scope'), source):
        *_, dataset = datasets(config)
        graph = _encoder(model, dataset) if isinstance(model, PiMAE) else _detector(model, dataset)
    sizes = {
        name: {1: torch.export.Dim.AUTO} if name == 'points' else None for name in graph.inputs
    }
    # No user can act on the exporter's notes on its own internals.
    with torch.no_grad(), muted(logging.WARNING), warnings.catch_warnings():
        warnings.simplefilter('ignore')
        program = trace(
            graph.module, graph.inputs, output_names=graph.outputs, dynamic_shapes=sizes
        )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    metadata = program.model.metadata_props
    metadata['pimae_version'] = __version__
    if 'points' in graph.inputs:
        metadata['points'] = str(graph.inputs['points'].shape[1])
    if classes:
        metadata['classes'] = json.dumps(list(classes))
    return program.model_proto.SerializeToString()


def _encoder(model: PiMAE, dataset: dict) -> _Graph:
    sampling = {**asdict(Sampling()), **dataset}
    inputs, outputs = {}, ['cls']
    if model.backbone.points is not None:
        inputs['points'] = torch.zeros(1, sampling['num_candidates'], 3)
        outputs += ['centres', 'point_tokens']
    if model.backbone.image is not None:
        inputs['image'] = torch.zeros(1, *sampling['image_size'], 3, dtype=torch.uint8)
        outputs += ['image_tokens']
    return _Graph(_Encoder(model, sampling['num_points']), inputs, outputs)


def _detector(model: ThreeDETR, dataset: dict) -> _Graph:
    counts = [step['count'] for step in dataset['pipeline'] if step['type'] == 'pimae.SamplePoints']
    columns = 3
    if isinstance(model.backbone, ThreeDETRBackbone):
        columns = model.backbone.tokenizer.pool.layers[0].linear.in_features
    points = torch.zeros(1, counts[-1] if counts else 20_000, columns)
    return _Graph(_Detector(model), dict(points=points), ['boxes', 'objectness', 'scores'])
