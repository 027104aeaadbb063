from dataclasses import replace

import pytest
import torch

import pimae
from pimae import apis
from pimae.errors import UserError
from pimae.registry import MODELS
from tests.pretraining.helpers import NO_DROPOUT, build_model, random_frames
from tests.pretraining.literal import Literal

CONFIGS = [name for name in pimae.list_configs() if 'pretrain' in name or 'ablations' in name]


def test_losses_and_gradients_equal_a_literal_reading_of_the_paper(device):
    model = build_model(options=NO_DROPOUT)
    with torch.no_grad():  # Zero biases and unit norms would hide mistakes.
        for parameter in model.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
    frames, seeds = random_frames(), [3, 4]
    masks = model.decode(frames, seeds).masks
    expected = Literal(model).losses(
        frames.points, frames.images, frames.camera, masks.points.hidden, masks.image.hidden
    )
    expected_gradients = torch.autograd.grad(expected.sum(), list(model.parameters()))

    losses = model.to(device).loss(random_frames(device=device), seeds)
    assert list(losses) == ['loss_points', 'loss_image', 'loss_cross']
    actual = torch.stack(list(losses.values()), dim=1)
    torch.testing.assert_close(actual.cpu(), expected, rtol=1e-5, atol=1e-6)
    actual.sum().backward()
    for (name, parameter), gradient in zip(
        model.named_parameters(), expected_gradients, strict=True
    ):
        # Rounding can hand a maximum to another point, so the PointNet is compared more loosely.
        tolerance = 5e-3 if 'points.embed.' in name else 2e-4
        assert (parameter.grad.cpu() - gradient).norm() < tolerance * gradient.norm(), name


@pytest.mark.parametrize('config', CONFIGS)
def test_every_parameter_gets_a_gradient(config):
    model = build_model(config, {'model.neck.points.drop_path': 0})
    sum(loss.mean() for loss in model.loss(random_frames()).values()).backward()
    idle = [n for n, p in model.named_parameters() if p.grad is None or p.grad.abs().max() < 1e-8]
    assert not idle


def test_the_paper_config_has_the_papers_numbers():
    cfg = apis.load_config('pimae/pretrain_sunrgbd')
    assert (cfg.total_batch_size, cfg.train_cfg.max_epochs) == (256, 400)
    assert cfg.param_scheduler[0].warmup * 400 == 15
    assert (cfg.optim_wrapper.optimizer.lr, cfg.optim_wrapper.optimizer.weight_decay) == (
        1e-3,
        0.05,
    )
    dataset, model = cfg.train_dataloader.dataset, MODELS.build(cfg.model)
    with torch.no_grad():
        masks = model.decode(random_frames(1, dataset.num_points, dataset.image_size)).masks
    assert masks.points.hidden.shape == (1, 128) and masks.points.hidden.sum() == 76
    assert masks.image.hidden.shape == (1, 352) and masks.image.hidden.sum() == 211
    # The released model also stores two fixed tables, seven idle tensors and three idle biases.
    extra = 352 * (256 + 192) + 7 * 256 + (128 + 256 + 512)
    assert round(sum(p.numel() for p in model.parameters()) + extra, -4) == 8_870_000


@pytest.mark.parametrize('part', ['patches', 'groups'])
def test_the_encoders_see_the_visible_tokens_and_only_those(part):
    model = build_model('pimae/pretrain_demo', NO_DROPOUT)  # in training, so batch norm could leak
    decoding = model.decode(random_frames(), [0, 1])
    scene, masks = decoding.scene, decoding.masks

    def encode(changed):
        if part == 'patches':
            pixels = scene.patches.pixels + changed[..., None]
            altered = replace(scene, patches=replace(scene.patches, pixels=pixels))
        else:
            offsets = scene.groups.offsets * (1 + changed[..., None, None])
            altered = replace(scene, groups=replace(scene.groups, offsets=offsets))
        encoding = model.backbone(altered, masks)
        return encoding.cls, encoding.tokens.points, encoding.tokens.image

    hidden = (masks.image if part == 'patches' else masks.points).hidden
    plain = encode(torch.zeros_like(hidden))
    assert all(map(torch.equal, plain, encode(hidden)))
    assert not any(map(torch.equal, plain, encode(~hidden)))


def test_points_behind_the_camera_give_no_cross_modal_loss():
    model, frames = build_model('pimae/pretrain_demo'), random_frames()
    behind = replace(frames, points=frames.points - torch.tensor([0, 3.5, 0]))
    assert (model.loss(frames)['loss_cross'] > 0).all()
    assert (model.loss(behind)['loss_cross'] == 0).all()


def test_masks_are_fresh_in_training_and_fixed_per_frame_in_validation():
    model, frames = build_model('pimae/pretrain_demo').eval(), random_frames()
    assert not torch.equal(*(model.decode(frames).masks.image.hidden for _ in range(2)))
    together = model(frames, [7, 8], mode='predict')
    second = type(frames)(frames.points[1:], frames.images[1:], frames.camera[1:])
    assert model(second, [8], mode='predict')[0] == pytest.approx(together[1], rel=1e-5)
    assert model(second, [9], mode='predict')[0] != pytest.approx(together[1], rel=1e-5)


def test_a_head_without_its_branch_is_refused():
    with pytest.raises(UserError, match='PixelHead needs the image branch'):
        build_model('pimae/pretrain_demo', {'model.backbone.image': None})


def test_the_loss_compiles_into_one_graph():
    model, frames = build_model('pimae/pretrain_demo', NO_DROPOUT), random_frames()
    losses = []
    for loss in (model.loss, torch.compile(model.loss, fullgraph=True, backend='eager')):
        torch.manual_seed(1)
        losses.append(loss(frames))
    torch.testing.assert_close(*losses)


def test_forward_and_backward_never_read_a_value():
    """Meta tensors have none, so whatever would make the host wait for a GPU fails on them."""
    model = build_model().to('meta')
    model.parse_losses(model.loss(random_frames(device='meta')))[0].backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
