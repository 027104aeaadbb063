"""What ``pretrain_rgbd`` and ``3detr_rgbd`` add to the paper's method."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pimae.engine.transfer import use_pretrained
from pimae.layers.locality import floor_origin
from pimae.models.heads.surroundings import occupancy
from pimae.structures import Paired, PointGroups, Scene
from tests import detection
from tests.pretraining.helpers import build_model, random_frames

SMALL = 'pimae/small/pretrain_tuned'
NO_MASKS = Paired(None, None)


@given(st.integers(0, 1000), st.integers(1, 8), st.floats(0.05, 0.5))
def test_occupancy_is_a_histogram(seed, cells, size):
    rng = np.random.default_rng(seed)
    cloud, corners = rng.normal(size=(2, 300, 3)), rng.normal(size=(2, 4, 3)) - cells * size / 2
    found = occupancy(torch.from_numpy(cloud), torch.from_numpy(corners), cells, size)
    for frame, group in np.ndindex(2, 4):
        spans = [(low, low + cells * size) for low in corners[frame, group]]
        counts, _ = np.histogramdd(cloud[frame], cells, spans)
        assert found[frame, group].tolist() == (counts > 0).ravel().tolist()


def test_a_few_points_under_the_floor_do_not_move_it():
    centres = torch.rand(1, 200, 3)
    centres[:, :40, 2], centres[:, :3, 2] = -1.5, -9
    assert floor_origin(centres)[0, 0, 2] == -1.5


@torch.no_grad()
def test_a_token_reads_only_those_within_reach_wherever_the_camera_is():
    backbone = build_model(SMALL, {'model.backbone.shared_depth': 1}).backbone.eval()
    # The point block reaches 0.6 m and the shared one 1.3 m, so 0.5 links 1.5 and nothing 3.
    centres = torch.tensor([[[x, 2, 0] for x in (0, 0.5, 1.5, 3.0)]])
    offsets = torch.randn(1, 4, 16, 3)

    def encode(centres, offsets):
        return backbone(Scene(PointGroups(centres, offsets), None, None), NO_MASKS).tokens.points

    before = encode(centres, offsets)
    torch.testing.assert_close(encode(centres + torch.tensor([3, -1, 2]), offsets), before)
    offsets[:, 0] *= 5
    changed = (encode(centres, offsets) - before).abs().amax(2)[0] > 1e-6
    assert changed.tolist() == [True, True, True, False]


def test_the_surroundings_are_learned_from_the_encoder_alone():
    model, frames = build_model(SMALL), random_frames()
    frames = replace(frames, points=frames.points * torch.tensor([0.4, 0.4, 0.1]))  # a slab
    optimiser = torch.optim.Adam(model.parameters(), 5e-3)
    losses = []
    for _ in range(40):
        losses.append(model.loss(frames, seeds=[0, 1])['loss_surroundings'].mean())
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert all(parameter.grad is None for parameter in model.neck.parameters())
    output = model.heads.surroundings.predict[-1].requires_grad_(False)
    output.weight.zero_()
    for constant in (-3, -2.5, -2, -1.5, -1):
        output.bias.fill_(constant)
        assert losses[-1] < 0.9 * model.loss(frames, seeds=[0, 1])['loss_surroundings'].mean()


@torch.no_grad()
@pytest.mark.parametrize('names', ['small/{}_tuned', '{}_rgbd'])
def test_the_detector_sees_a_cloud_as_pre_training_did(names, tmp_path):
    pretrained = build_model('pimae/' + names.format('pretrain')).eval()
    torch.save({'state_dict': detection.fill_weights(pretrained).state_dict()}, tmp_path / 'a.pth')
    source, cfg = (detection.load_config(names.format(task)) for task in ('pretrain', '3detr'))
    use_pretrained(cfg, tmp_path / 'a.pth')
    detector = detection.build(cfg).eval()
    detector.init_weights()

    frames = random_frames(1, source.train_dataloader.dataset.num_points)
    scene = replace(pretrained.backbone.cut(frames), patches=None)
    shuffled = frames.points[:, [0, *range(frames.points.shape[1] - 1, 0, -1)]]
    cloud = detector.backbone(shuffled)
    torch.testing.assert_close(cloud.centres, scene.groups.centres)
    torch.testing.assert_close(cloud.features, pretrained.backbone(scene, NO_MASKS).tokens.points)
