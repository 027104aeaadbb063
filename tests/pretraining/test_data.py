import os
import pickle
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pimae import ops
from pimae.cli import main
from pimae.datasets import frame_cache
from pimae.datasets.augments import CropAndTurnImage, FlipFrames, TurnAndScaleCloud
from pimae.datasets.frame_cache import Sampling, sample_frame
from pimae.datasets.paired import PairedFrames
from pimae.errors import UserError
from pimae.models.preprocessors import FramePreprocessor
from pimae.structures import Frames
from tests.pretraining.helpers import random_frames
from tests.pretraining.literal import farthest_points

TRAIN = 'sunrgbd_infos_train.pkl'
SMALL = dict(image_size=(32, 48), num_points=64, num_candidates=500)


def read_at(images, pixels):
    """Bilinear values (B, N, C) of images (B, C, H, W) at 0-based pixels (B, N, 2)."""
    unit = (pixels + 0.5) / torch.tensor(images.shape[:1:-1])
    return F.grid_sample(images, 2 * unit[:, None] - 1, align_corners=False)[:, :, 0].mT


@pytest.fixture(params=['kv1', 'kv2', 'mmdet3d'])
def real_set(request, shared_data, tmp_path):
    out = tmp_path / 'set'
    if request.param == 'mmdet3d':  # as mmdet3d prepared it
        source = shared_data / 'sunrgbd-mmdet3d/demo/data/sunrgbd'
        for name, target in (
            ('000017.bin', 'points/000017.bin'),
            ('000017.jpg', 'sunrgbd_trainval/image/000017.jpg'),
            ('sunrgbd_000017_infos.pkl', TRAIN),
        ):
            (out / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, out / target)
        return out
    frame = next((shared_data / 'sunrgbd-raw/SUNRGBD' / request.param).glob('*/*'))
    options = ['--color', 'image/*', '--depth', 'depth/*', '--depth-unit', 'sunrgbd']
    assert main(['prepare', 'rgbd', str(frame), str(out), *options, '--val-fraction', '0']) == 0
    return out


def test_real_points_land_on_their_own_pixels(real_set):
    dataset, preprocessor = PairedFrames(real_set, TRAIN), FramePreprocessor()
    frames = preprocessor(dataset.__getitems__([0] * 4))['frames']
    stored = np.fromfile(dataset.frames[0].points, np.float32).reshape(-1, 6)
    distances, nearest = KDTree(stored[:, :3]).query(frames.points)
    assert distances.max() == 0
    images = preprocessor.to_rgb(frames.images).permute(0, 3, 1, 2).float()
    projection = ops.project(frames.points, frames.camera, (256, 352))
    assert projection.valid.all()

    def colour_error(du, dv):
        seen = read_at(images, projection.pixels + torch.tensor([du, dv]))
        return np.median(np.abs(seen.numpy() - 255 * stored[nearest, 3:]).mean(-1))

    assert colour_error(0, 0) < 3
    for shift in ((0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)):
        assert colour_error(0, 0) < colour_error(*shift)


@given(st.integers(40, 250), st.integers(40, 250))
def test_a_resize_keeps_the_camera_right(height, width):
    v, u = np.mgrid[:height, :width]
    image = np.dstack([u, v, u]).astype(np.float32)  # each pixel holds its own place
    pixels = np.random.default_rng(0).uniform(0.2, 0.8, (50, 2)) * (width, height)
    points = np.column_stack([pixels, np.ones(50)]).astype(np.float32)
    sample = sample_frame(image, points, np.eye(3, 4), Sampling((32, 32), 50, 50, 1), seed=0)
    cloud, camera, image = (torch.from_numpy(sample[key]) for key in ('points', 'camera', 'images'))
    projection = ops.project(cloud, camera[None], (32, 32))
    errors = read_at(image.permute(2, 0, 1)[None], projection.pixels)[..., :2] - cloud[..., :2]
    assert errors.abs().max() < 0.15


AUGMENTS = [FlipFrames(1), TurnAndScaleCloud(180, (0.5, 2)), CropAndTurnImage((0.5, 1), 40)]


@given(st.lists(st.sampled_from(AUGMENTS), min_size=1, max_size=4), st.integers(0, 999))
def test_augments_keep_each_point_on_its_pixel(augments, seed):
    torch.manual_seed(seed)
    before = random_frames(seed=seed)
    v, u = torch.meshgrid(torch.arange(64.0), torch.arange(96.0), indexing='ij')
    places = torch.stack([u, v, torch.ones_like(u)]).repeat(2, 1, 1, 1)
    after = before = Frames(before.points, places, before.camera)
    for augment in augments:
        after = augment(after)
    old, new = (ops.project(x.points, x.camera, (64, 96)) for x in (before, after))
    seen = read_at(after.images, new.pixels)
    inside = new.valid & (seen[..., 2] > 0.99999)
    assert inside.sum() > 3
    torch.testing.assert_close(seen[..., :2][inside], old.pixels[inside], atol=0.02, rtol=0)


def test_augments_run_in_training_only(few_rooms):
    batch = PairedFrames(few_rooms, TRAIN, **SMALL).__getitems__([0, 1])
    preprocessor = FramePreprocessor(augments=[dict(type='pimae.FlipFrames', probability=1)])
    plain, flipped = (preprocessor(batch, training)['frames'] for training in (False, True))
    torch.testing.assert_close(flipped.images, plain.images.flip(3), atol=1e-4, rtol=0)
    torch.testing.assert_close(flipped.points, plain.points * torch.tensor([-1, 1, 1]))


def test_training_draws_from_eight_samplings_in_farthest_point_order(few_rooms):
    torch.manual_seed(0)
    clouds = PairedFrames(few_rooms, TRAIN, **SMALL).__getitems__([5] * 200)['points'].cpu()
    assert len(clouds.unique(dim=0)) == 8
    assert torch.equal(farthest_points(clouds[0], 20), clouds[0, :20])
    fixed = PairedFrames(few_rooms, TRAIN, test_mode=True, **SMALL)
    assert len(fixed.__getitems__([5] * 20)['points'].unique(dim=0)) == 1


@pytest.fixture
def own_rooms(few_rooms, tmp_path):
    return shutil.copytree(few_rooms, tmp_path / 'rooms', ignore=shutil.ignore_patterns('cache'))


def test_the_cache_is_reused_rebuilt_when_stale_and_safe_to_delete(own_rooms, monkeypatch):
    def first_cloud():
        return PairedFrames(own_rooms, TRAIN, test_mode=True, **SMALL)[0]['points']

    original = first_cloud()
    with monkeypatch.context() as patch:
        patch.delattr(frame_cache, 'sample_frame')
        assert torch.equal(first_cloud(), original)
    shutil.rmtree(own_rooms / 'cache')
    assert torch.equal(first_cloud(), original)
    path = PairedFrames(own_rooms, TRAIN).frames[0].points
    (2 * np.fromfile(path, np.float32)).tofile(path)
    assert torch.equal(first_cloud(), 2 * original)
    assert len(list((own_rooms / 'cache').glob('sunrgbd*'))) == 1


def test_a_read_only_set_is_cached_elsewhere(own_rooms, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_cache, 'user_cache_path', lambda name: tmp_path / name)
    monkeypatch.setattr(os, 'access', lambda path, mode: False)  # modes do not bind root
    PairedFrames(own_rooms, TRAIN, **SMALL).full_init()
    assert not (own_rooms / 'cache').exists()
    assert list(tmp_path.glob('pimae/*/*/points.npy'))


def test_a_tiny_cloud_is_repeated_and_a_bad_one_is_named(own_rooms):
    path = PairedFrames(own_rooms, TRAIN).frames[3].points
    cloud = np.fromfile(path, np.float32)[:30]
    cloud.tofile(path)
    points = PairedFrames(own_rooms, TRAIN, **SMALL)[3]['points']
    assert points.shape == (64, 3) and len(points.unique(dim=0)) == 5
    cloud[7] = np.nan
    cloud.tofile(path)
    with pytest.raises(UserError, match=f'{path.name}.*NaN'):
        PairedFrames(own_rooms, TRAIN, **SMALL).full_init()
    assert not list((own_rooms / 'cache').glob('*partial'))


def test_a_spawned_worker_is_not_sent_the_arrays(few_rooms):
    dataset = PairedFrames(few_rooms, TRAIN, **SMALL)
    image, sent = dataset[0]['images'], pickle.dumps(dataset)
    assert len(sent) < 20_000
    assert torch.equal(pickle.loads(sent)[0]['images'], image)


def test_a_cloud_past_the_limit_is_refused(own_rooms):
    dataset = PairedFrames(own_rooms, TRAIN, **SMALL)
    os.truncate(dataset.frames[0].points, 24 * 50_000_001)  # a sparse file
    with pytest.raises(UserError, match='over the limit of 50,000,000'):
        dataset.full_init()


def test_frames_without_a_true_camera_are_refused(own_rooms):
    infos = pickle.loads((own_rooms / TRAIN).read_bytes())
    infos['data_list'][2]['posed'] = False
    (own_rooms / TRAIN).write_bytes(pickle.dumps(infos))
    with pytest.raises(UserError, match='1 frames were paired without poses'):
        PairedFrames(own_rooms, TRAIN)
