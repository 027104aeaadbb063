"""An image's class among those of a few examples."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pimae.datasets.class_images import load_square
from pimae.errors import UserError
from pimae.inference.observation import Observation, as_color
from pimae.inference.options import Options, Source
from pimae.inference.predictor import Prediction, Predictor
from pimae.io.images import IMAGE_ENDINGS
from pimae.io.text import list_files
from pimae.layers.probe import classify
from pimae.visualization.maps import fit_image

_MAX_EXAMPLES = 2000  # The classifier's time grows faster than their square.
_AT_ONCE = 64


class _Support(NamedTuple):
    classes: list[str]
    labels: Tensor
    features: Tensor


@dataclass(frozen=True)
class Classification(Prediction):
    """The ``probabilities`` of the examples' classes, best first, and the image's (C,) feature."""

    probabilities: dict[str, float]
    feature: np.ndarray

    @property
    def label(self) -> str:
        """The likeliest class."""
        return next(iter(self.probabilities))

    def record(self) -> dict[str, Any]:
        return super().record() | {'class': self.label, 'probabilities': self.probabilities}

    def table(self) -> list[list]:
        best = list(self.probabilities.items())[:5]
        return [['class', 'probability'], *([name, f'{chance:.2f}'] for name, chance in best)]

    def pictures(self) -> dict[str, np.ndarray]:
        assert self.observation.color is not None
        return {'Image': fit_image(self.observation.color, 256)}


class Classifier(Predictor):
    """Fits the classifier of the few-shot scores to the user's examples."""

    task = 'few-shot classification'
    needs = ('color', 'examples')

    def _begin(self, options: Options) -> _Support:
        examples = options.examples
        assert examples is not None
        where = 'examples' if isinstance(examples, Mapping) else examples
        classes = examples if isinstance(examples, Mapping) else _class_folders(Path(examples))
        counts = [len(images) for images in classes.values()]
        if len(counts) < 2 or not all(counts) or sum(counts) > _MAX_EXAMPLES:
            raise UserError(
                f'{where}: {sum(counts)} images in {len(counts)} classes. Expected two classes or '
                f'more, each a folder of images, and at most {_MAX_EXAMPLES} images'
            )
        images = [image for members in classes.values() for image in members]
        parts = [self._features(images[i : i + _AT_ONCE]) for i in range(0, len(images), _AT_ONCE)]
        labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        return _Support(list(classes), labels, torch.cat(parts))

    @torch.no_grad()
    def _features(self, images: Sequence[Any]) -> Tensor:
        squares = [load_square(as_color(image), self._dataset['image_size']) for image in images]
        data = self.module.data_preprocessor(dict(images=torch.from_numpy(np.stack(squares))))
        return self.module.features(data['images']).cpu()

    def _run(self, batch: list[Observation], context: _Support) -> list[Classification]:
        features = self._features([one.color for one in batch])
        chances = classify(context.features[None], context.labels, features[None])[0].softmax(-1)
        results = []
        for one, feature, row in zip(batch, features.numpy(), chances.tolist(), strict=True):
            ranked = sorted(zip(context.classes, row, strict=True), key=lambda pair: -pair[1])
            results.append(Classification(one, dict(ranked), feature))
        return results


def _class_folders(root: Path) -> Mapping[str, Sequence[Source]]:
    classes = defaultdict(list)
    for path in list_files(root):
        if path.suffix.lower() in IMAGE_ENDINGS:
            if path.parent == root:
                raise UserError(f'{path}: is in no class folder')
            classes[path.relative_to(root).parts[0]].append(path)
    return classes
