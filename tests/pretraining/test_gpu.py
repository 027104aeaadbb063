import pytest
import torch
from mmengine.hooks import Hook

from pimae import apis
from tests.pretraining.helpers import NO_DROPOUT, build_model, random_frames

pytestmark = pytest.mark.gpu


class ForbidWaiting(Hook):
    """Makes any host synchronisation an error, from the second epoch on, except when logging."""

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        torch.cuda.set_sync_debug_mode('error' if runner.epoch else 'default')

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        if self.end_of_epoch(runner.train_dataloader, batch_idx):
            torch.cuda.set_sync_debug_mode('default')


@pytest.mark.parametrize('compiled', [False, True])
def test_training_learns_in_bf16_and_never_waits_for_the_device(few_rooms, tmp_path, compiled):
    augments = [dict(type=f'pimae.{name}') for name in ('FlipFrames', 'TurnAndScaleCloud')]
    options = {
        'default_hooks.compile.min_steps': 0 if compiled else 10**9,
        'default_hooks.checkpoint.interval': 100,
        'model.data_preprocessor.augments': augments,
    }
    cfg = apis.load_config('pimae/pretrain_demo', options)
    runner = apis.build_trainer(cfg, data=few_rooms, work_dir=tmp_path, epochs=30, batch_size=4)
    runner.register_hook(ForbidWaiting(), 'HIGHEST')
    try:
        runner.train()
    finally:
        torch.cuda.set_sync_debug_mode('default')
    assert runner.optim_wrapper.bf16
    assert not torch._dynamo.utils.counters['inductor']['cudagraph_skips']
    for name in ('loss_points', 'loss_image'):
        losses = runner.message_hub.get_scalar(f'train/{name}').data[0]
        assert losses[-8:].mean() < 0.8 * losses[:4].mean()


def test_bf16_losses_and_gradients_stay_close_to_float32():
    model, frames = build_model(options=NO_DROPOUT).cuda(), random_frames(4, device='cuda')
    results = []
    for bf16 in (False, True):
        with torch.autocast('cuda', torch.bfloat16, enabled=bf16):
            losses = torch.stack(list(model.loss(frames, [0, 1, 2, 3]).values()))
        gradients = torch.autograd.grad(losses.sum(), list(model.parameters()))
        results.append((losses, torch.cat([x.flatten() for x in gradients])))
    (losses, gradient), (rough_losses, rough_gradient) = results
    torch.testing.assert_close(rough_losses, losses, rtol=0.02, atol=0)
    assert torch.cosine_similarity(gradient, rough_gradient, dim=0) > 0.99
