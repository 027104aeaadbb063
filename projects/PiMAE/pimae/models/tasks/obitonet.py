"""ObitoNet (arXiv 2412.18775) as real completion: only measured points reach the network."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pimae.errors import UserError
from pimae.io.arrays import as_array
from pimae.models.completion.losses import chamfer_losses, depth_loss
from pimae.models.completion.network import CompletionNetwork
from pimae.models.completion.scans import sample_scan
from pimae.models.completion.staged import StagedModel, draw_noise, radius_of
from pimae.registry import MODELS
from pimae.structures import Frames


@MODELS.register_module()
class ObitoNet(StagedModel):
    """Completes and densifies a partial cloud with a photograph and, if known, its camera.

    Args:
        network: The arguments of ``CompletionNetwork``.
        image_size: The height and width that the data set stretches images to.
        holes: What makes a whole cloud partial.
        camera_dropout: The share of steps without the camera, so that one model works either way.
        **staged: ``chamfer``, the weights of ``l1`` and ``l2``, and ``train_no_image``.
    """

    def __init__(
        self,
        network: dict,
        image_size: tuple[int, int],
        holes: dict,
        camera_dropout: float = 0.1,
        **staged: Any,
    ):
        super().__init__(CompletionNetwork, network, **staged)
        self.image_size = image_size[0], image_size[1]
        self.holes = MODELS.build(holes)
        self.camera_dropout = camera_dropout

    @torch.no_grad()
    def complete(
        self, points: ArrayLike, color: ArrayLike, camera: ArrayLike | None = None
    ) -> np.ndarray:
        """Complete one scan. This leaves the model in evaluation mode.

        Args:
            points: (N, 3) in any units. With a camera their axes are free too; without one they
                should be those of the training clouds: x right, y forward, z up.
            color: (H, W, 3) uint8 RGB, of any size.
            camera: (3, 4), from the points to (u d, v d, d) in ``color``.

        Returns:
            (N + M, 3) float64 in the same coordinates: ``points`` unchanged, then the
            ``network.num_new`` new ones.
        """
        measured, network = as_array(points, (-1, 3), 'the cloud'), self.eval().network
        least = max(network.points.num_groups, network.points.group_size)
        scan = sample_scan(measured, color, camera, self.image_size, network.num_inputs, least)
        inputs = (x if x is None else x.to(network.mask_token.device) for x in scan[:3])
        return np.concatenate([measured, network(*inputs).points[0].cpu().numpy() + scan.origin])

    def loss(self, frames: Frames, posed: bool) -> dict[str, Tensor]:
        if (size := tuple(frames.images.shape[2:])) != self.image_size:
            raise UserError(f"model.image_size is {self.image_size}, but the data set's is {size}")
        truth = frames.points
        partial = self.holes(truth, draw_noise(truth, None), self.network.num_inputs)
        camera = frames.camera if posed and torch.rand(()) >= self.camera_dropout else None
        # Only the loss is taken in the whole cloud's units, as the scores are.
        radius = radius_of(truth)
        losses = {}
        for suffix, network in self.trained().items():
            result = network(partial, frames.images, camera, use_image=self.stage > 1)
            whole = torch.cat([partial, result.points], dim=1)
            losses[f'loss_chamfer{suffix}'] = self.weigh(whole / radius, truth / radius)
            if camera is None:
                sketch = torch.cat([partial, result.proposed], dim=1)
                centres = chamfer_losses(sketch / radius, truth / radius)['l1']
            else:
                centres = depth_loss(result, truth, camera, self.image_size)
            losses[f'loss_centres{suffix}'] = centres
        return losses

    def clouds(self, frame: Frames, seed: int, posed: bool, wrong: Tensor | None) -> dict:
        partial = self.holes(
            frame.points, draw_noise(frame.points, [seed]), self.network.num_inputs
        )
        camera = frame.camera if posed else None
        new = {
            name: network(partial, images, camera).points
            for name, (network, images) in self.rivals(frame.images, wrong).items()
        }
        if posed:
            new['no_camera'] = self.network(partial, frame.images, None).points
        return dict(
            truth=frame.points[0],
            input=partial[0],
            completed={name: torch.cat([partial[0], points[0]]) for name, points in new.items()},
            camera=frame.camera[0] if posed else None,
            image_size=tuple(frame.images.shape[2:]),
        )
