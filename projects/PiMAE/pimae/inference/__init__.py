"""Using a trained model on frames of one's own."""

from pathlib import Path

import torch
from mmdet.models import BaseDetector
from mmdet3d.models import Base3DDetector

from pimae.engine.checkpoints import read_checkpoint
from pimae.errors import UserError
from pimae.inference.building import build_model, building
from pimae.inference.completion import Completer
from pimae.inference.detection import CameraDetector, ImageDetector, IndoorDetector
from pimae.inference.features import Encoder
from pimae.inference.fewshot import Classifier
from pimae.inference.predictor import Predictor
from pimae.models.tasks.fewshot import FewShotClassifier
from pimae.models.tasks.monodetr import MonoDETR
from pimae.models.tasks.obitonet import ObitoNet
from pimae.models.tasks.pretraining import PiMAE

__all__ = ['Predictor', 'load']

_PREDICTORS: dict[type, type[Predictor]] = {
    PiMAE: Encoder,
    FewShotClassifier: Classifier,
    ObitoNet: Completer,
    MonoDETR: CameraDetector,
    Base3DDetector: IndoorDetector,
    BaseDetector: ImageDetector,
    object: Predictor,
}


def load(source: str | Path, device: str | torch.device | None = None) -> Predictor:
    """See :func:`pimae.load`."""
    checkpoint = read_checkpoint(source)
    config, module = build_model(checkpoint, source)
    device = device or ('cuda' if torch.cuda.is_available() else 'cpu')
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition('\n')[0]
        raise UserError(f'--device {device}: cannot be used ({cause:.200})') from error
    kind = next(_PREDICTORS[base] for base in type(module).__mro__ if base in _PREDICTORS)
    with building(config.get('default_scope'), source):
        classes = checkpoint['meta'].get('dataset_meta', {}).get('classes') or ()
        return kind(module.to(device), config, classes)
