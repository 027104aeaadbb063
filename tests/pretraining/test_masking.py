import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pimae.errors import UserError
from pimae.layers.tokenizers import cut_patches, group_points
from pimae.masking import ComplementMasking, RandomMasking, UniformMasking
from pimae.masking.strategies import patches_under
from pimae.structures import Scene
from tests.pretraining.helpers import random_frames


def masked_frame(masking, seed, size):
    """The hidden patches, and the patches under visible and under hidden centres, as sets."""
    frames = random_frames(1, size=size, seed=seed)
    scene = Scene(
        group_points(frames.points, 128, 4), cut_patches(frames.images, 16), frames.camera
    )
    noise = torch.rand(1, 128 + scene.num_patches, generator=torch.Generator().manual_seed(seed))
    masks = masking(scene, noise)
    under = {False: set(), True: set()}
    for centre, hidden in zip(frames.points[0, :128], masks.points.hidden[0], strict=True):
        x, y, depth = (frames.camera[0] @ torch.cat([centre, torch.ones(1)])).tolist()
        u, v = math.floor(x / depth + 0.5), math.floor(y / depth + 0.5)
        if depth > 0 and 0 <= u < size[1] and 0 <= v < size[0]:
            under[bool(hidden)].add(v // 16 * (size[1] // 16) + u // 16)
    assert masks.points.hidden.sum() == math.floor(masking.ratio * 128)
    return set(masks.image.hidden_index[0].tolist()), under[False], under[True]


@given(st.integers(0, 999))
def test_complement_hides_every_patch_under_a_visible_centre(seed):
    hidden, under_visible, under_hidden = masked_frame(ComplementMasking(), seed, (256, 352))
    assert len(hidden) == 211 and len(under_visible) > 5
    assert under_visible <= hidden
    assert not (under_hidden - under_visible) & hidden


@given(st.integers(0, 999), st.sampled_from([0.1, 0.5, 0.6, 0.8]), st.booleans())
def test_priorities_hold_when_there_is_not_room_for_all(seed, ratio, uniform):
    masking = (UniformMasking if uniform else ComplementMasking)(ratio)
    hidden, first, second = masked_frame(masking, seed, (80, 112))
    assert len(hidden) == math.floor(ratio * 35)
    kept = set(range(35)) - hidden
    for_first, for_second = (kept, hidden) if uniform else (hidden, kept)
    assert len(first & for_first) == min(len(first), len(for_first))
    assert len((second - first) & for_second) == min(len(second - first), len(for_second))


def test_random_masks_ignore_the_centres():
    frames = [masked_frame(RandomMasking(), seed, (256, 352)) for seed in range(30)]
    overlap = sum(len(hidden & under) for hidden, under, _ in frames)
    assert overlap / sum(len(under) for _, under, _ in frames) == pytest.approx(0.6, abs=0.06)


@pytest.mark.parametrize(
    ('point', 'patch'),
    [
        ((-0.5, -0.5, 1), [0]),
        ((15.4, 0, 1), [0]),
        ((15.6, 0, 1), [1]),
        ((47.4, 31.4, 1), [5]),
        ((47.6, 0, 1), []),
        ((0, -0.6, 1), []),
        ((-8, -8, -1), []),
        ((0, 0, 0), []),
    ],
)
def test_borders_and_points_behind_the_camera(point, patch):
    patches = cut_patches(torch.zeros(1, 3, 32, 48), 16)
    under = patches_under(torch.tensor([[point]]).float(), torch.eye(3, 4)[None], patches)
    assert under[0].nonzero().flatten().tolist() == patch


@pytest.mark.parametrize('ratio', [0, 1, 60])
def test_an_impossible_ratio_is_refused(ratio):
    with pytest.raises(UserError, match='between 0 and 1'):
        ComplementMasking(ratio)
