from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import Hook

from pimae import apis
from pimae.engine.transfer import use_pretrained
from pimae.errors import UserError
from pimae.layers.encoder import init_xavier
from pimae.models.tasks.threedetr import ThreeDETR
from tests.detection import (
    build,
    fill_weights,
    load_config,
    random_scene,
    shrink,
    use_few_points,
    write_set,
)

QKV = 'backbone.shared.encoder.blocks.2.attention.qkv.weight'


@pytest.fixture(scope='module')
def weights():
    cfg = load_config('pretrain_sunrgbd')
    cfg.model.backbone.width = 16
    cfg.model.backbone.points.ffn_width = cfg.model.backbone.shared.ffn_width = 24
    return fill_weights(build(cfg)).state_dict()


@pytest.fixture
def cfg():
    return use_few_points(shrink(load_config('3detr_sunrgbd')), 200)


def save(weights, folder):
    torch.save({'state_dict': weights}, folder / 'pretrained.pth')
    return str(folder / 'pretrained.pth')


class FirstStep(Hook):
    """Records the weights and learning rates that the first step meets."""

    def before_train_iter(self, runner, batch_idx, data_batch):
        if not hasattr(self, 'weights'):
            groups = runner.optim_wrapper.optimizer.param_groups
            rates = {p: group['lr'] for group in groups for p in group['params']}
            self.rates = {name: rates[p] for name, p in runner.model.named_parameters()}
            self.weights = {k: v.cpu().clone() for k, v in runner.model.state_dict().items()}


def start(cfg, folder, epochs=1, **options):
    if not (folder / 'data').exists():
        write_set(folder / 'data', [random_scene(0, 2)] * 2, list('abcdefghij'), val=[])
    cfg.param_scheduler[0].warmup = 0
    runner = apis.build_trainer(
        cfg, data=folder / 'data', work_dir=folder / 'run', epochs=epochs, **options
    )
    runner.register_hook(first := FirstStep())
    runner.train()
    return first, Path(runner.logger.log_file).read_text()


@pytest.mark.parametrize('route', ['option', 'init_cfg', 'redrawn'])
def test_every_tensor_arrives_and_gets_the_reduced_rate(cfg, weights, tmp_path, monkeypatch, route):
    path = save(weights, tmp_path)
    if route == 'init_cfg':
        cfg.model.init_cfg.checkpoint, path = path, None
    if route == 'redrawn':  # as mmdet's DETR does
        stock = ThreeDETR.init_weights
        monkeypatch.setattr(ThreeDETR, 'init_weights', lambda m: (stock(m), init_xavier(m)))
    first, log = start(cfg, tmp_path, pretrained=path)

    sources = {
        f'backbone.encoder.{stack}.{key.split(".encoder.")[1]}': key
        for stack in ('points', 'shared')
        for key in weights
        if key.startswith(f'backbone.{stack}.encoder.')
    }
    assert len(sources) == 72
    for name, source in sources.items():
        assert torch.equal(first.weights[name], weights[source]), name
    assert first.rates == pytest.approx({k: 1e-5 if k in sources else 7e-4 for k in first.rates})
    assert log.count('Loaded 36 tensors into backbone.encoder.') == 2


def test_from_scratch_says_so_and_keeps_the_full_rate(cfg, tmp_path):
    first, log = start(cfg, tmp_path)
    assert 'Training from scratch' in log
    assert set(first.rates.values()) == {7e-4}


def test_resuming_keeps_the_trained_weights(cfg, weights, tmp_path):
    path = save(weights, tmp_path)
    start(cfg, tmp_path, pretrained=path)
    trained = torch.load(tmp_path / 'run' / 'final.pth', map_location='cpu')['state_dict']
    first, _ = start(cfg, tmp_path, epochs=2, pretrained=path, resume=True)
    torch.testing.assert_close(first.weights, dict(trained), atol=0, rtol=0)


@pytest.mark.parametrize(
    'change, message',
    [
        ({QKV: None}, 'qkv.weight is missing'),
        ({QKV: torch.zeros(3, 3)}, r'has shape \(3, 3\), not \(48, 16\)'),
        ({QKV.replace('.2.', '.3.'): torch.zeros(1)}, 'blocks.3.* has no place'),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(cfg, weights, tmp_path, change, message):
    changed = {key: value for key, value in {**weights, **change}.items() if value is not None}
    use_pretrained(cfg, save(changed, tmp_path))
    model = build(cfg)
    before = {key: value.clone() for key, value in model.state_dict().items()}
    with pytest.raises(UserError, match=f'pretrained.pth does not fit .*{message}'):
        model.init_weights()
    torch.testing.assert_close(dict(model.state_dict()), before, atol=0, rtol=0)


def test_a_config_with_nothing_to_transfer():
    cfg = Config(dict(model=dict(type='VoteNet')))
    before = cfg.to_dict()
    use_pretrained(cfg, None)
    assert cfg.to_dict() == before
    with pytest.raises(UserError, match='takes no pre-trained weights'):
        use_pretrained(cfg, 'some.pth')


@pytest.mark.parametrize(
    'source, targets',
    [
        ('pretrain_sunrgbd', ['3detr_sunrgbd', '3detr_scannet', '3detr_masked_sunrgbd']),
        ('small/pretrain_paper', ['small/3detr_paper']),
        ('pretrain_demo', ['3detr_demo']),
    ],
)
def test_shipped_stacks_compute_what_they_did_in_pre_training(tmp_path, source, targets):
    pretrained = build(load_config(source)).eval()
    path = save(pretrained.state_dict(), tmp_path)
    x = torch.randn(1, 5, pretrained.backbone.width)
    for cfg in map(load_config, targets):
        use_pretrained(cfg, path)
        model = build(cfg).eval()
        model.init_weights()
        for ours, theirs in cfg.model.init_cfg.modules.items():
            assert torch.equal(model.get_submodule(ours)(x), pretrained.get_submodule(theirs)(x))
