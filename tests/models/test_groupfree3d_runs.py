"""Shipped, inherited and stock configs of PointNet++ detectors, through the real Runner."""

import json
import re
import runpy
from pathlib import Path

import pytest
import torch
from mmengine.hub import get_config

from pimae import apis
from pimae.engine.checkpoints import read_checkpoint
from tests.detection import build, load_config, use_few_points
from tests.groupfree3d import shrink
from tests.scannet_fixtures import prepared_scannet

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope='module')
def sets(tmp_path_factory, few_rooms):
    return {'sunrgbd': few_rooms, 'scannet': prepared_scannet(tmp_path_factory.mktemp('s'), val=3)}


def pretrained(name, folder):
    weights = build(load_config(name)).state_dict()
    torch.save({'state_dict': weights}, folder / 'pretrained.pth')
    return str(folder / 'pretrained.pth'), weights


def first_step(runner):
    """Train, and return the weights and the learning rates that the first step met."""
    weights, rates, train_step = {}, {}, runner.model.train_step

    def record(data, optim_wrapper):
        if not weights:
            weights.update({k: v.cpu().clone() for k, v in runner.model.state_dict().items()})
            groups = {p: g['lr'] for g in optim_wrapper.optimizer.param_groups for p in g['params']}
            rates.update({name: groups[p] for name, p in runner.model.named_parameters()})
        return train_step(data, optim_wrapper=optim_wrapper)

    runner.model.train_step = record
    runner.train()
    return weights, rates


def count_transferred(weights, source):
    pattern = r'neck\.encoder\.(\w+)\.(.*)'
    matches = [match for name in weights if (match := re.fullmatch(pattern, name))]
    return sum(
        torch.equal(weights[m[0]], source[f'backbone.{m[1]}.encoder.{m[2]}']) for m in matches
    )


@pytest.mark.parametrize(
    ('name', 'base', 'decoder', 'encoder'),
    [('sunrgbd', 4e-3, 2e-4, 3e-5), ('scannet', 6e-3, 6e-4, 6e-5)],
)
def test_the_papers_configs_fine_tune_at_its_rates(sets, tmp_path, name, base, decoder, encoder):
    cfg = use_few_points(shrink(load_config(f'groupfree3d_{name}')), 1000)
    path, source = pretrained('pretrain_sunrgbd', tmp_path)
    runner = apis.build_trainer(cfg, data=sets[name], work_dir=tmp_path, pretrained=path, epochs=1)
    weights, rates = first_step(runner)
    assert count_transferred(weights, source) == 72
    for parameter, rate in rates.items():
        slowed = {'neck.encoder.': encoder, 'bbox_head.decoder_': decoder}
        expected = next((lr for start, lr in slowed.items() if parameter.startswith(start)), base)
        assert rate == pytest.approx(expected), parameter

    scores = []
    for size in (1, 2):
        cfg.test_dataloader.batch_size = size
        scores.append(apis.test(cfg, tmp_path / 'final.pth', data=sets[name], work_dir=tmp_path))
    assert scores[0] == scores[1] and 'mAP_0.25' in scores[0]


def test_the_demo_config_takes_the_demos_weights(sets, tmp_path):
    path, source = pretrained('pretrain_demo', tmp_path)
    options = dict(data=sets['sunrgbd'], work_dir=tmp_path, pretrained=path, epochs=1)
    runner = apis.build_trainer(load_config('groupfree3d_demo'), **options)
    assert count_transferred(first_step(runner)[0], source) == 36
    assert runner.message_hub.get_scalar('val/mAP_0.25').current() >= 0


def one_short_epoch(cfg):
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.num_workers = 0
    cfg.train_dataloader.dataset.times = 1
    return shrink(cfg)


def test_the_documented_votenet_trains_outside_the_checkout(sets, tmp_path, monkeypatch):
    text = re.search(r'```python\n(.*?)```', (ROOT / 'docs/groupfree3d.md').read_text(), re.S)[1]
    assert len(text.splitlines()) < 30
    monkeypatch.chdir(tmp_path)
    Path('votenet_pimae.py').write_text(text)
    path, source = pretrained('pretrain_sunrgbd', tmp_path)
    cfg = one_short_epoch(apis.load_config('votenet_pimae.py'))
    runner = apis.build_trainer(cfg, data=sets['sunrgbd'], pretrained=path, epochs=1, batch_size=5)
    assert count_transferred(first_step(runner)[0], source) == 72
    trained = read_checkpoint('work_dirs/votenet_pimae/final.pth')['state_dict']
    assert count_transferred(trained, source) == 0 and trained['neck.leave.weight'].any()


@pytest.mark.parametrize(
    ('name', 'kind'),
    [
        ('votenet/votenet_8xb16_sunrgbd-3d', 'sunrgbd'),
        ('groupfree3d/groupfree3d_head-L6-O256_4xb8_scannet-seg', 'scannet'),
    ],
)
def test_stock_configs_run_through_the_tools(sets, tmp_path, monkeypatch, name, kind):
    config = str(tmp_path / 'stock.py')
    one_short_epoch(get_config(f'mmdet3d::{name}.py')).dump(config)
    places = ['--data', str(sets[kind]), '--work-dir', str(tmp_path)]
    for tool, arguments in [('train', ['--epochs', '1']), ('test', [str(tmp_path / 'final.pth')])]:
        monkeypatch.setattr('sys.argv', [tool, config, *arguments, *places])
        with pytest.raises(SystemExit, match='^0$'):
            runpy.run_path(str(ROOT / f'tools/{tool}.py'), run_name='__main__')
    assert 0 <= json.loads((tmp_path / 'metrics.json').read_text())['mAP_0.25'] <= 1
