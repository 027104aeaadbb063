"""The protocol of ObitoNet's paper, which is masked autoencoding rather than completion."""

from typing import Any

import torch
from torch import Tensor

from pimae import ops
from pimae.models.completion.network import GroupNetwork
from pimae.models.completion.proposals import Queries
from pimae.models.completion.staged import StagedModel, draw_noise, radius_of
from pimae.registry import MODELS
from pimae.structures import Frames, PointGroups, TokenMask


@MODELS.register_module()
class KnownCentreObitoNet(StagedModel):
    """Predicts hidden groups around their true centres, in the whole cloud's unit sphere.

    A real partial scan offers neither, so this model cannot complete one. It uses no camera.

    Args:
        network: The arguments of ``GroupNetwork``, less ``points_per_token``.
        hidden: The share of the groups that is hidden.
        upsample: The size of a predicted group over that of a true one.
    """

    def __init__(self, network: dict, hidden: float = 0.6, upsample: int = 3, **staged: Any):
        size = upsample * network['points']['group_size']
        super().__init__(GroupNetwork, {**network, 'points_per_token': size}, **staged)
        self.hidden = hidden

    def loss(self, frames: Frames, posed: bool) -> dict[str, Tensor]:
        visible, hidden = self._split(frames.points, None)
        images = frames.images if self.stage > 1 else None
        return {
            f'loss_chamfer{suffix}': self.weigh(
                _predict(network, visible, hidden.centres, images).flatten(0, 1),
                hidden.offsets.flatten(0, 1),
            )
            for suffix, network in self.trained().items()
        }

    def clouds(self, frame: Frames, seed: int, posed: bool, wrong: Tensor | None) -> dict:
        visible, hidden = self._split(frame.points, [seed])
        offsets = {
            name: _predict(network, visible, hidden.centres, images)
            for name, (network, images) in self.rivals(frame.images, wrong).items()
        }
        offsets['centres_only'] = torch.zeros_like(offsets['completion'])
        measured = _points(visible)

        def with_measured(offsets: Tensor) -> Tensor:
            return torch.cat([measured, _points(PointGroups(hidden.centres, offsets))])

        return dict(
            truth=with_measured(hidden.offsets),
            input=measured,
            completed={name: with_measured(values) for name, values in offsets.items()},
            camera=None,
            image_size=tuple(frame.images.shape[2:]),
        )

    def _split(self, points: Tensor, seeds: list[int] | None) -> list[PointGroups]:
        """The visible and the hidden groups."""
        groups = self.network.points.cut((points - points.mean(1, True)) / radius_of(points))
        count = groups.centres.shape[1]
        noise = draw_noise(groups.centres, seeds)
        mask = TokenMask.keep_lowest(noise, count - int(self.hidden * count))
        return [
            PointGroups(
                ops.group(groups.centres, index),
                ops.group(groups.offsets.flatten(2), index).unflatten(2, (-1, 3)),
            )
            for index in (mask.visible_index, mask.hidden_index)
        ]


def _predict(
    network: GroupNetwork, visible: PointGroups, centres: Tensor, images: Tensor | None
) -> Tensor:
    tokens, photo = network.encode(visible, images)
    _, offsets = network.decode(tokens, visible.centres, Queries.blank(centres), photo)
    return offsets[:, tokens.shape[1] :]


def _points(groups: PointGroups) -> Tensor:
    return (groups.centres[0, :, None] + groups.offsets[0]).flatten(0, 1)
