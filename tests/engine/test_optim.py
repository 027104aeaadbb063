import copy
import math

import pytest
import torch
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from torch import nn

from pimae import apis
from pimae.engine import recipe
from pimae.engine.optim import OptimWrapper, WarmupCosineLR
from pimae.errors import UserError
from pimae.registry import MODELS


@pytest.mark.parametrize('fused', [True, False])
def test_a_non_finite_step_changes_nothing(device, fused):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Linear(4, 1)).to(
        device
    )
    twin, batches = copy.deepcopy(model), torch.randn(3, 8, 3, device=device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
    wrapper = OptimWrapper('float32', optimizer=optimizer, clip_grad=dict(max_norm=0.1))
    for x in (batches[0] * math.nan, batches[0], batches[1] * math.inf, batches[1], batches[2]):
        with wrapper.optim_context(model):
            loss = model(x).square().mean()
        wrapper.update_params(loss)

    optimizer = torch.optim.AdamW(twin.parameters())
    for x in batches:
        twin(x).square().mean().backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
    twin[1].num_batches_tracked += 2
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_a_run_whose_gradients_stay_non_finite_stops(few_rooms, tmp_path):
    cfg = apis.load_config('pimae/pretrain_demo', {'model.data_preprocessor.std': (0.0, 1.0, 1.0)})
    with pytest.raises(UserError, match='not finite for 4 steps in a row'):
        apis.train(cfg, data=few_rooms, work_dir=tmp_path, epochs=2)
    assert not (tmp_path / 'final.pth').exists()


def test_decay_spares_biases_norms_and_tokens_but_not_modality_vectors():
    cfg = apis.load_config('pimae/pretrain_demo')
    model = MODELS.build(cfg.model)
    groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
    decay = {p: group['weight_decay'] for group in groups for p in group['params']}
    assert len(groups) == 2
    for name, parameter in model.named_parameters():
        spared = any(word in name for word in ('bias', 'norm', 'cls_token', 'mask_token'))
        assert decay[parameter] == (0 if spared else 0.05), name


def test_the_rate_warms_up_for_15_of_400_epochs_then_follows_a_cosine():
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1e-3)
    scheduler, rates = WarmupCosineLR(optimizer, end=400, warmup=15 / 400), []
    for _ in range(400):
        rates.append(optimizer.param_groups[0]['lr'])
        optimizer.step()
        scheduler.step()
    assert max(rates) == rates[15] == pytest.approx(1e-3, rel=0.01)
    expected = [1e-6, 3.34e-4, 5.005e-4, 1e-6]
    assert [rates[i] for i in (0, 5, 200, 399)] == pytest.approx(expected, rel=0.02)


def test_epochs_rescales_warm_up_and_milestones():
    def stretched(epochs):
        schedulers = [
            dict(type='LinearLR', end=4),
            dict(type='MultiStepLR', end=40, milestones=[20, 32]),
        ]
        cfg = Config(dict(train_cfg=dict(max_epochs=40), param_scheduler=schedulers))
        recipe.use_epochs(cfg, epochs)
        return [list(scheduler.values())[1:] for scheduler in cfg.param_scheduler]

    assert stretched(10) == [[1], [10, [5, 8]]]
    assert stretched(1) == [[1, [1, 1]]]


def test_the_papers_batch_is_kept_over_processes():
    cfg = apis.load_config('pimae/pretrain_sunrgbd')
    recipe.use_batch_size(cfg, None, 8)
    assert cfg.train_dataloader.batch_size == 32
    with pytest.raises(UserError, match='256 does not divide among 3'):
        recipe.use_batch_size(cfg, None, 3)
