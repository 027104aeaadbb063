"""What every task shares: reading the inputs, batching them, and the form of a result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmengine.config import ConfigDict
from tqdm import tqdm

from pimae.engine.recipe import datasets
from pimae.errors import UserError
from pimae.inference.observation import Observation
from pimae.inference.options import Options, Source, flag
from pimae.inference.sources import find_frames, is_folder
from pimae.io.ply import encode_ply

_MAX_BATCH = 8
_MAX_FIRST_FAULTS = 8  # If so many frames fail before one is read, an option is wrong.


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one frame. Coordinates are in the frame of the user's input."""

    observation: Observation

    def record(self) -> dict[str, Any]:
        """The frame's entry in ``predictions.json``."""
        return {'name': self.observation.name, 'notes': list(self.observation.notes)}

    def table(self) -> list[list]:
        """Rows for the report, the first being the header."""
        return []

    def pictures(self) -> dict[str, np.ndarray]:
        """(H, W, 3) RGB bytes by caption."""
        return {}

    def scene(self) -> np.ndarray | None:
        """The (N, 6) coloured points that show the result, in the models' upright frame."""
        return None

    def files(self) -> dict[str, bytes]:
        """The content of the frame's data files, by ending."""
        if (scene := self.scene()) is None:
            return {}
        positions = self.observation.placement.to_input(scene[:, :3])
        return {'.ply': encode_ply(np.hstack([positions, scene[:, 3:]]))}

    def _frame_record(self) -> dict[str, Any]:
        placement = self.observation.placement
        return {'frame': placement.description, 'metres_per_unit': placement.unit}


class Predictor:
    """A trained model, ready for frames of the user's own.

    Attributes:
        module: The ``nn.Module``, in evaluation mode.
        config: The config that it was trained with.
        classes: Its class names, if it has any.
    """

    task = ''
    needs: tuple[str, ...] = ()  # of 'color' and 'points'; depth with colour makes points
    takes: tuple[str, ...] = ()  # of 'points', 'examples' and 'min_score', beyond what it needs
    metric = True

    def __init__(self, module: Any, config: ConfigDict, classes: Sequence[str]):
        self.module = module
        self.config = config
        self.classes = [str(name) for name in classes]
        self._dataset = [{}, *datasets(config)][-1]
        tested = (config.get('test_dataloader') or {}).get('batch_size', 1)
        self._batch_size = min(int(tested), _MAX_BATCH)

    def predict(
        self,
        color: Source | None = None,
        depth: Source | None = None,
        points: Source | None = None,
        **options: Any,
    ) -> Any:
        """The :class:`Prediction` for one frame.

        Args:
            color: An image file, or (H, W, 3) RGB bytes.
            depth: A depth image file, or its (H, W) values.
            points: A ``.ply``, ``.pcd``, ``.npy`` or ``.bin`` file, or (N, 3 or 6) rows.
            **options: Those of ``pimae predict``, such as ``intrinsics`` and ``depth_unit``.
        """
        if any(map(is_folder, (color, depth, points))):
            raise UserError('predict takes one frame, and predict_all takes folders')
        [result] = self.predict_all(color, depth, points, **options)
        return result

    def predict_all(
        self,
        color: Source | None = None,
        depth: Source | None = None,
        points: Source | None = None,
        **options: Any,
    ) -> Iterator[Any]:
        """As :meth:`predict`, for each frame of folders, holding one batch at a time.

        A bad frame is passed over, and ``UserError`` names it once the good ones are done.
        """
        settings = Options(**options)
        inputs = dict(color=color, depth=depth, points=points)
        self._check({name for name, source in inputs.items() if source is not None}, settings)
        readers, faults = find_frames(color, depth, points, settings, self.metric)
        context = self._begin(settings)
        batch: list = []
        read = 0
        for tried, reader in enumerate(tqdm(readers, 'Predicting', unit='frame', delay=2), 1):
            try:
                batch.append(self._prepare(reader()))
                read += 1
            except (UserError, OSError) as error:
                if not read and tried == min(len(readers), _MAX_FIRST_FAULTS):
                    raise UserError(str(error)) from error
                faults.append(str(error))
            if batch and (len(batch) == self._batch_size or tried == len(readers)):
                with torch.no_grad():
                    results, batch = self._run(batch, context), []
                yield from results
        if faults:
            listed = '\n  '.join(faults[:10] + ['...'] * (len(faults) > 10))
            raise UserError(f'{len(faults)} of the frames were left out:\n  {listed}')

    def _check(self, given: set[str], options: Options) -> None:
        if not given:
            raise UserError('give --color and --depth, --points, or --color')
        options.check(given)
        available = given | ({'points'} if 'depth' in given else set())
        available |= {key for key in ('examples', 'min_score') if getattr(options, key) is not None}
        if missing := [name for name in self.needs if name not in available]:
            other = ', or --color with --depth' if missing[0] == 'points' else ''
            raise UserError(f'a model for {self.task} needs {flag(missing[0])}{other}')
        if spare := available - {'color', 'depth', *self.needs, *self.takes}:
            name = 'depth' if min(spare) == 'points' and 'depth' in given else min(spare)
            raise UserError(f'a model for {self.task} does not take {flag(name)}')

    def _begin(self, options: Options) -> Any:
        """What :meth:`_run` needs for every batch."""
        return options

    def _prepare(self, observation: Observation) -> Any:
        """A frame's place in a batch, or ``UserError`` for a frame that this model cannot take."""
        return observation

    def _run(self, batch: list, context: Any) -> Sequence[Prediction]:
        raise UserError(f'{type(self.module).__name__} can be trained and tested, but not predict')
