import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pimae.evaluation.completion import interpolate_cloud, score_cloud
from pimae.io.camera import back_project
from pimae.models.completion.losses import chamfer_losses
from tests.completion.helpers import CAMERA, HEIGHT, WIDTH


def test_scores_worked_by_hand():
    truth = torch.tensor([[8.0, 0, 0], [12, 0, 0]])  # a radius of 2
    cloud = torch.tensor([[8.0, 0.01, 0], [8, 0, 0], [12, 1, 0]])
    expected = dict(
        cd_l1=(0.505 / 3 + 0.25) / 2, cd_l2=0.250025 / 3 + 0.125, f_score=4 / 7, hausdorff=0.5
    )
    assert score_cloud(cloud, truth) == pytest.approx(expected)
    assert score_cloud(cloud + 50, truth)['f_score'] == 0


@given(st.integers(0, 999), st.integers(1, 60), st.integers(2, 60))
def test_losses_and_scores_equal_a_table_of_distances(seed, count, true_count):
    rng = np.random.default_rng(seed)
    cloud, truth = rng.normal(size=(count, 3)), rng.normal(size=(true_count, 3))
    truth /= np.linalg.norm(truth - truth.mean(0), axis=1).max()
    there, back = cdist(cloud, truth).min(1), cdist(cloud, truth).min(0)
    expected = [(there.mean() + back.mean()) / 2, (there**2).mean() + (back**2).mean()]
    cloud, truth = torch.tensor(cloud), torch.tensor(truth)
    losses, scores = chamfer_losses(cloud[None], truth[None]), score_cloud(7 * cloud, 7 * truth)
    assert [losses['l1'].item(), losses['l2'].item()] == pytest.approx(expected, rel=1e-4)
    assert [scores['cd_l1'], scores['cd_l2']] == pytest.approx(expected, rel=1e-4)


def test_interpolation_fills_a_hole_in_a_plane():
    pixels = np.indices((WIDTH + 1, HEIGHT + 1)).reshape(2, -1).T * 0.9999 - 0.499
    rays = back_project(pixels, np.ones(len(pixels)), CAMERA)
    normal = np.array([0.4, 1, -0.6])
    plane = rays * 3 / (rays @ normal)[:, None]
    hole = np.linalg.norm(pixels - (15, 11), axis=1) < 8
    measured, size = torch.tensor(plane[~hole]).float(), (HEIGHT, WIDTH)
    filled = interpolate_cloud(measured, 600, torch.tensor(CAMERA).float(), size).numpy()
    assert len(filled) == 600 and cdist(plane[hole], filled).min(1).max() < 0.15
    np.testing.assert_allclose(filled @ normal, 3, atol=1e-3)
    for camera in (None, -torch.tensor(CAMERA).float()):  # none, and one that looks away
        between = interpolate_cloud(measured, 600, camera, size).numpy()
        assert len(np.unique(between, axis=0)) == 600
        np.testing.assert_allclose(between @ normal, 3, atol=1e-3)
