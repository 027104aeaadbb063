"""What the image tells of an object that no measured point belongs to: where it stands."""

import torch
from torch import Tensor, nn

from pimae.layers.constants import constant_like
from pimae.models.completion.frame import View
from pimae.models.completion.fusion import Photo
from pimae.models.completion.proposals import Queries

_STEP, _STEPS = 1 / 48, 36  # down the image, in its heights
_EDGE_HUE, _EDGE_BRIGHTNESS = 0.1, 0.6


class Support(nn.Module):
    """Moves a centre towards the depth of the next surface down in the image, as far as it learns.

    An upright thing is as far away as the floor or table at its foot. It starts by moving nothing.
    """

    def __init__(self, width: int):
        super().__init__()
        last = nn.Linear(width, width + 1)
        self.judge = nn.Sequential(nn.Linear(2 * width + 4, width), nn.GELU(), last)
        for parameter in last.parameters():
            nn.init.zeros_(parameter)

    @staticmethod
    def feet(photo: Photo, places: Tensor) -> Tensor:
        """(B, Q, 2), just past the first change of colour below each of ``places`` (B, Q, 2)."""
        down = constant_like(places, [0, _STEP])
        column = places[:, :, None] + down * torch.arange(_STEPS, device=places.device)[:, None]
        hue, brightness = (x.unflatten(1, (-1, _STEPS)) for x in photo.shades(column.flatten(1, 2)))
        edge = (hue - hue[:, :, :1]).norm(dim=3) > _EDGE_HUE
        edge |= (brightness - brightness[:, :, :1])[..., 0].abs() > _EDGE_BRIGHTNESS
        edge |= column[..., 1] > 1
        return places + down * ((edge.cumsum(2) == 0).sum(2, keepdim=True) + 0.5)

    def forward(self, queries: Queries, feet: Queries, view: View) -> Queries:
        """Adjust ``queries`` by the proposals for the rays through their ``feet``."""
        rays, to_feet = queries.centres - view.eye, feet.centres - view.eye
        farther = (to_feet[..., 1:2] / rays[..., 1:2]).log().detach()
        row, foot_row = (view.locate(x.centres.detach())[..., 1:] for x in (queries, feet))
        cues = [3 * farther, 3 * farther.abs(), 5 * (foot_row - row), (foot_row > 1).float()]
        verdict = self.judge(torch.cat([queries.features, feet.features, *cues], dim=2)).float()
        stretch = (verdict[..., :1].tanh() * farther).exp()
        return Queries(view.eye + rays * stretch, queries.features + verdict[..., 1:])
