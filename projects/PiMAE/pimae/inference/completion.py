"""A partial cloud completed with a photograph."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pimae.errors import UserError
from pimae.inference.attention import attention_weights, last_call
from pimae.inference.observation import Observation
from pimae.inference.options import Options
from pimae.inference.predictor import Prediction, Predictor
from pimae.visualization.clouds import ADDED, draw_cloud, paint
from pimae.visualization.maps import draw_grid, heat_colors


@dataclass(frozen=True)
class CompletedCloud(Prediction):
    """The measured points, and those that the model adds.

    Attributes:
        measured, added: (N, 3) and (M, 3).
        centres: (Q, 3), of the groups that the model found missing.
        attention: (Q, rows, columns), their cross-attention to the image, if the model reads it.
    """

    measured: np.ndarray
    added: np.ndarray
    centres: np.ndarray
    attention: np.ndarray | None

    @property
    def points(self) -> np.ndarray:
        """(N + M, 3), the completed cloud."""
        return np.vstack([self.measured, self.added])

    def record(self) -> dict[str, Any]:
        counts = {'measured_points': len(self.measured), 'added_points': len(self.added)}
        return super().record() | self._frame_record() | counts

    def table(self) -> list[list]:
        return [['measured points', 'added points'], [len(self.measured), len(self.added)]]

    def scene(self) -> np.ndarray:
        assert self.observation.cloud is not None
        added = paint(self.observation.placement.to_model(self.added), ADDED)
        return np.vstack([paint(*self.observation.cloud), added])

    def pictures(self) -> dict[str, np.ndarray]:
        scene, color = self.scene(), self.observation.color
        measured, ring = scene[: len(self.measured)], None
        attention = {}
        if self.attention is not None and color is not None:
            ring = self.observation.placement.to_model(self.centres)[0]
            heat = draw_grid(color, heat_colors(self.attention[0]))
            attention["The ringed group's attention to the image"] = heat
        return {
            'Measured points': draw_cloud(measured, framed=scene),
            'With the added points in orange': draw_cloud(scene, ring=ring),
            **attention,
        }


class Completer(Predictor):
    task = 'completion'
    needs = ('points', 'color')
    metric = False  # The network scales each cloud itself.

    def _run(self, batch: list[CompletedCloud], context: Options) -> list[CompletedCloud]:
        return batch  # The model takes one scan at a time, and may refuse it.

    @torch.no_grad()
    def _prepare(self, observation: Observation) -> CompletedCloud:
        assert observation.cloud is not None
        network, measured = self.module.network, observation.cloud.positions
        with ExitStack() as stack:
            whole = stack.enter_context(last_call(network))
            if network.fusion is not None:
                fusion = stack.enter_context(last_call(network.fusion))
                cross = stack.enter_context(last_call(network.fusion.attention))
            try:
                points = self.module.complete(measured, observation.color, observation.camera)
            except UserError as error:
                raise UserError(f'{observation.name}: {error}') from error
        added, attention = points[len(measured) :], None
        origin = added[0] - whole.output.points[0, 0].cpu().numpy()
        centres = whole.output.refined[0].cpu().numpy() + origin
        if network.fusion is not None:
            missing, grid = slice(-len(centres), None), fusion.args[1].tokens.shape[1:3]
            weights = attention_weights(network.fusion.attention, cross.args, missing)
            attention = weights[0].unflatten(1, grid).cpu().numpy()
        measured, added, centres = map(observation.placement.to_input, (measured, added, centres))
        return CompletedCloud(observation, measured, added, centres, attention)
