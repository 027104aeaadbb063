import sys

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pimae import apis
from pimae.errors import UserError
from pimae.masking import Holes
from pimae.models.completion.frame import UnitFrame
from pimae.models.completion.fusion import Photo
from pimae.models.completion.proposals import RayProposals
from pimae.models.completion.support import Support
from pimae.registry import MODELS
from pimae.structures import Frames
from tests.completion.helpers import CAMERA, HEIGHT, WIDTH, as_frames, scene, tiny_model


@pytest.fixture(scope='module')
def model():
    return tiny_model()


def assert_same_clouds(a, b, tolerance):
    assert max(KDTree(a).query(b)[0].max(), KDTree(b).query(a)[0].max()) < tolerance


@pytest.mark.parametrize('camera', [CAMERA, None])
def test_measured_points_are_kept_and_tripled(model, camera):
    points, color = scene(64)
    cloud = model.complete(points, color, camera)
    assert cloud.shape == (192, 3) and np.isfinite(cloud).all()
    assert (cloud[:64] == points).all()
    assert (model.complete(points, color, camera) == cloud).all()
    assert np.abs(model.complete(points, 255 - color, camera) - cloud).max() > 1e-3


@pytest.mark.parametrize('count', [20, 3000])
def test_clouds_and_images_of_other_sizes(model, count):
    points, color = scene(count)
    large = color.repeat(3, 0).repeat(2, 1)
    camera = np.array([[2, 0, 0.5], [0, 3, 1], [0, 0, 1]]) @ CAMERA
    cloud = model.complete(points, large, camera)
    assert len(cloud) == count + 128
    np.testing.assert_allclose(cloud, model.complete(points, color, CAMERA), atol=1e-3)


@pytest.mark.parametrize('posed', [True, False])
def test_the_result_follows_the_users_units_origin_and_axes(model, posed):
    points, color = scene(200)
    motion = np.eye(4)
    motion[:3, :3] = 1000 * Rotation.from_rotvec(posed * np.array([1, -2, 0.5])).as_matrix()
    motion[:3, 3] = 4e8, -5e9, 1e5  # a map grid in millimetres

    def move(cloud):
        return cloud @ motion[:3, :3].T + motion[:3, 3]

    cameras = (CAMERA, CAMERA @ np.linalg.inv(motion)) if posed else (None, None)
    expected = move(model.complete(points, color, cameras[0]))
    np.testing.assert_allclose(model.complete(move(points), color, cameras[1]), expected, 0, 2)


@pytest.mark.parametrize('posed', [True, False])
def test_the_scored_cloud_owes_nothing_to_the_hidden_points(model, posed):
    """``complete`` is never given the whole cloud, so a centre or scale from it would show."""
    points, color = scene()
    with torch.no_grad():
        (scored,) = model(as_frames(points, color), [5], [posed], mode='predict')
    measured = scored['input'].numpy()
    assert np.linalg.norm(measured.mean(0) - points.mean(0)) > 0.05
    alone = model.complete(measured, color, CAMERA if posed else None)
    assert_same_clouds(scored['completed']['completion'].numpy(), alone, 1e-3)


def test_training_shows_the_networks_only_the_measured_points():
    model, shown = tiny_model(), []
    for network in (model.network, model.no_image):
        network.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    model.holes.register_forward_hook(lambda _, inputs, output: shown.append(output))
    model.loss(as_frames(*scene()), posed=True)
    assert len(shown) == 3 and all(points is shown[0] for points in shown)


def test_switching_the_image_on_changes_nothing_until_it_is_trained():
    frames, network = as_frames(*scene(64)), tiny_model(shaken=False).network
    for camera in (frames.camera, None):
        on, off = (network(frames.points, frames.images, camera, use) for use in (True, False))
        torch.testing.assert_close(on.points, off.points)


def test_rays_go_through_the_hole_and_follow_a_plane_across_it():
    x, z = (torch.rand(2, 1500, generator=torch.Generator().manual_seed(0)) - 0.5) * 1.06
    rays = torch.stack([x, torch.ones_like(x), 0.75 * z], 1)[x.hypot(z) > 0.4]
    normal = torch.tensor([0.4, 1.0, -0.6])
    points, camera = (rays * 3 / (rays @ normal)[:, None])[None], torch.tensor(CAMERA).float()[None]
    frame = UnitFrame.around(points, camera)
    view, proposals = frame.view(camera, (HEIGHT, WIDTH)), RayProposals(8, 16, 200)
    proposals.choose.bias.data[:6] = 30  # the guesses from tangent planes
    places = proposals.aim(frame.enter(points), view)
    assert (places - 0.5).norm(dim=2).max() < 0.4 and len(places[0].unique(dim=0)) == 16
    centres = frame.leave(proposals(frame.enter(points), view, places, 0.0).centres)
    torch.testing.assert_close(centres @ normal, torch.full((1, 16), 3.0), atol=0.01, rtol=0)


def test_a_foot_is_past_the_objects_edge_and_not_a_shadows():
    pixels = torch.tensor([0.8, 0.5, 0.4]).repeat(1, 96, 8, 1)
    pixels[:, 30:] *= 0.7
    pixels[:, 60:, :4] = torch.tensor([0.3, 0.5, 0.4])
    places = torch.tensor([[[0.2, 0.1], [0.8, 0.5]]])
    (left, edge), (right, below) = Support.feet(Photo(pixels, pixels), places)[0].tolist()
    assert (left, right) == pytest.approx((0.2, 0.8)) and 60 / 96 < edge < 64 / 96 and below > 1


def test_holes_are_empty_balls_and_the_order_is_shuffled():
    points = torch.tensor(scene(1000)[0])[None]
    noise = torch.rand(1, 1000, generator=torch.Generator().manual_seed(0))
    kept = KDTree(points[0]).query(Holes(0.6, 1)(points, noise, 400)[0])[1]
    hole = KDTree(points[0]).query(points[0, noise.argmax()], 600)[1]
    assert sorted([*kept, *hole]) == list(range(1000))
    assert abs(np.corrcoef(kept, np.arange(400))[0, 1]) < 0.2
    with pytest.raises(UserError, match='leaves fewer than the 401'):
        Holes(0.6, 1)(points, noise, 401)


POINTS, COLOR = scene(100)


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        (dict(points=np.empty((0, 3))), 'has 0 points, but this model needs 8'),
        (dict(points=POINTS[:7]), 'has 7 points'),
        (dict(points=POINTS[:1].repeat(50, 0)), 'has 1 distinct points'),
        (dict(points=np.vstack([POINTS, [np.nan] * 3])), 'not finite'),
        (dict(points=POINTS.T), r'shape \(N, 3\)'),
        (dict(points=-POINTS), '0 distinct points in the image'),
        (dict(color=COLOR / 255), 'RGB bytes'),
        (dict(camera=np.eye(3)), r'the camera: expected an array of shape \(3, 4\)'),
        (dict(camera=np.ones((3, 4))), 'singular'),
    ],
)
def test_bad_input_is_named(model, changes, message):
    with pytest.raises(UserError, match=message):
        model.complete(**dict(points=POINTS, color=COLOR, camera=CAMERA) | changes)


def test_training_refuses_an_image_size_that_completion_would_not_use(model):
    with pytest.raises(UserError, match=r'model.image_size is \(24, 32\)'):
        model.loss(as_frames(POINTS, COLOR[:16]), posed=True)


def test_known_centres_hide_the_papers_share_and_triple_each_group():
    model = tiny_model('known_centres', **{'model.network.points.num_groups': 64})
    (scored,) = model(as_frames(*scene()), [0], [True], mode='predict')
    assert len(scored['input']) == 26 * 8 and scored['truth'].norm(dim=1).max() <= 1 + 1e-6
    assert len(scored['completed']['completion']) == 26 * 8 + 38 * 24
    centres = scored['completed']['centres_only'][26 * 8 :: 24].detach()
    assert KDTree(scored['truth']).query(centres)[0].max() < 1e-6


@pytest.mark.parametrize('name', ['base', 'vitmae', 'large', 'pointmae', 'known_centres'])
@pytest.mark.parametrize('bf16', [False, True])
def test_each_config_takes_a_step(name, bf16, device):
    model, one = tiny_model(name).to(device).train(), as_frames(*scene())
    model.camera_dropout = 0
    frames = Frames(*(x.to(device) for x in (one.points, one.images, one.camera)))
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        losses = [*model.loss(frames, True).values(), *model.loss(frames, False).values()]
    sum(loss.mean() for loss in losses).backward()
    for key, parameter in model.named_parameters():
        if name != 'known_centres' or parameter.grad is not None:  # It has no use for a camera.
            assert parameter.grad.isfinite().all(), key
    assert (model.no_image is None) == (name == 'pointmae')


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, 'transformers', None)
    with pytest.raises(UserError, match=r'pimae\[optional\]'):
        MODELS.build(apis.load_config('obitonet/base').model.network.image)


@pytest.mark.parametrize('kind', ['ViT', 'ViTMAE'])
def test_hub_encoders_keep_every_patch_in_its_place(kind, tmp_path):
    transformers = pytest.importorskip('transformers', reason='needs transformers (optional)')
    sizes = dict(
        hidden_size=16, num_hidden_layers=0, num_attention_heads=2, image_size=32, patch_size=8
    )
    config = getattr(transformers, f'{kind}Config')(**sizes)
    getattr(transformers, f'{kind}Model')(config).save_pretrained(tmp_path)
    stated = dict(type='pimae.HubImageGrid', name=str(tmp_path), mean=[0.5] * 3, std=[0.5] * 3)
    with pytest.raises(UserError, match="'hidden_size': 16"):
        MODELS.build(stated)
    stated['architecture'] = dict(model_type=config.model_type, **sizes)
    encoder, bare = MODELS.build(stated), MODELS.build(stated | dict(name=None))
    bare.load_state_dict(encoder.state_dict())
    images = torch.rand(1, 3, 24, 32).repeat(2, 1, 1, 1)
    images[1, :, 8:16, 24:] = 0
    before, after = encoder(images)
    assert before.shape == (3, 4, 16) and torch.equal(bare.eval()(images)[0], before)
    assert ((before - after).abs().amax(2) > 1e-4).nonzero().tolist() == [[1, 3]]
