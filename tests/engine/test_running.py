import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from mmengine.hooks import Hook
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pimae import apis
from pimae.cli import main
from pimae.engine.checkpoints import load_weights, read_checkpoint
from pimae.errors import UserError
from pimae.registry import MODELS
from pimae.structures import Frames

DEMO = 'pimae/pretrain_demo'
OPTIONS = {'default_hooks.checkpoint.interval': 1, 'train_cfg.val_interval': 1}


def trainer(data, work_dir, **options):
    cfg = apis.load_config(DEMO, OPTIONS)
    return apis.build_trainer(cfg, data=data, work_dir=work_dir, **{'epochs': 4, **options})


def weights(path):
    return read_checkpoint(path)['state_dict']


def logged(work_dir, key):
    logs = sorted(work_dir.glob('*/vis_data/scalars.json'))
    rows = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    return [row[key] for row in rows if key in row]


@pytest.fixture(scope='module')
def run(few_rooms, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp('run')
    trainer(few_rooms, work_dir).train()
    return work_dir


def test_checkpoints_are_plain_data_with_their_config(run):
    script = (
        'import sys, torch\n'
        'for path in sys.argv[1:]:\n'
        "    meta = torch.load(path, weights_only=True)['meta']\n"
        "    print(meta['pimae']['format_version'], meta['pimae']['config']['model']['type'])\n"
        "    assert 'cfg' not in meta and 'pimae' not in sys.modules"
    )
    command = [sys.executable, '-c', script, run / 'final.pth', run / 'epoch_4.pth']
    assert subprocess.check_output(command, text=True).split() == ['1', 'pimae.PiMAE'] * 2


def test_tensorboard_and_the_test_command_report_the_last_validation(run, few_rooms, tmp_path):
    arguments = [DEMO, run / 'final.pth', '--data', few_rooms, '--work-dir', tmp_path]
    assert (
        main(['test', *map(str, arguments), '--cfg-options', 'test_dataloader.batch_size=1']) == 0
    )
    metrics = json.loads((tmp_path / 'metrics.json').read_text())
    assert set(metrics) == {f'pretrain/loss{x}' for x in ('', '_points', '_image', '_cross')}
    events = EventAccumulator(str(next(run.glob('*/vis_data')))).Reload()
    for name, value in metrics.items():
        assert events.Scalars(name)[-1].value == pytest.approx(value, rel=1e-4)
    assert len(events.Scalars('loss_image')) == 4


class Stop(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        if runner.epoch == 2:
            raise KeyboardInterrupt


def test_a_stopped_and_moved_run_resumes_to_the_same_weights(run, few_rooms, tmp_path):
    runner = trainer(few_rooms, tmp_path / 'before', resume=True)
    runner.register_hook(Stop())
    with pytest.raises(KeyboardInterrupt):
        apis.run_trainer(runner)
    assert 'starting afresh' in next(tmp_path.glob('before/*/*.log')).read_text()
    moved = (tmp_path / 'before').rename(tmp_path / 'after')
    apis.run_trainer(trainer(few_rooms, moved, resume=True))
    assert len(logged(moved, 'loss')) == 4
    torch.testing.assert_close(
        weights(moved / 'final.pth'), weights(run / 'final.pth'), rtol=0, atol=0
    )


def test_resuming_with_more_epochs_follows_the_longer_schedule(run, few_rooms, tmp_path):
    longer = shutil.copytree(run, tmp_path / 'longer', ignore=shutil.ignore_patterns('20*'))
    trainer(few_rooms, longer, resume=True, epochs=6).train()
    trainer(few_rooms, tmp_path / 'straight', epochs=6).train()
    assert logged(longer, 'lr') == logged(tmp_path / 'straight', 'lr')[4:]


def test_a_run_is_never_overwritten_or_resumed_wrongly(run, few_rooms, tmp_path):
    with pytest.raises(UserError, match='holds a run.*--resume'):
        trainer(few_rooms, run)
    with pytest.raises(UserError, match='2 steps an epoch, not 4'):
        trainer(few_rooms, tmp_path, resume=str(run / 'epoch_4.pth'), batch_size=4)
    with pytest.raises(UserError, match='would overwrite the run that reached epoch_4'):
        trainer(few_rooms, run, resume=str(run / 'epoch_3.pth'))
    with pytest.raises(UserError, match='holds only weights'):
        trainer(few_rooms, tmp_path, resume=str(run / 'final.pth'))


def test_a_folder_that_another_run_is_using_is_refused(few_rooms, tmp_path):
    with FileLock(tmp_path / '.lock'), pytest.raises(UserError, match='another run is training'):
        apis.run_trainer(trainer(few_rooms, tmp_path))


def test_pretraining_can_start_from_a_checkpoint(run, few_rooms, tmp_path):
    runner = trainer(few_rooms, tmp_path, pretrained=str(run / 'final.pth'), seed=5)
    runner.model.init_weights()
    torch.testing.assert_close(
        dict(runner.model.cpu().state_dict()), dict(weights(run / 'final.pth'))
    )


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), 'w')


@pytest.mark.parametrize(
    ('fault', 'message'),
    [
        ('code', 'not a checkpoint of tensors and plain data'),
        ('truncated', 'truncated'),
        ('newer', 'format version 2'),
        ('other model', 'do not fit'),
    ],
)
def test_a_bad_checkpoint_gets_one_plain_message(run, few_rooms, tmp_path, capsys, fault, message):
    path, checkpoint = tmp_path / 'bad.pth', read_checkpoint(run / 'final.pth')
    if fault == 'code':
        checkpoint['meta']['note'] = Marker(tmp_path / 'marker')
    elif fault == 'newer':
        checkpoint['meta']['pimae']['format_version'] = 2
    elif fault == 'other model':
        checkpoint['state_dict'].popitem()
    torch.save(checkpoint, path)
    if fault == 'truncated':
        path.write_bytes(path.read_bytes()[:5000])
    assert (
        main(['test', DEMO, str(path), '--data', str(few_rooms), '--work-dir', str(tmp_path)]) == 1
    )
    error = capsys.readouterr().err.splitlines()[-1]
    assert str(path) in error and message in error
    assert not (tmp_path / 'marker').exists()


def test_config_text_in_a_checkpoint_is_not_run_on_resume(run, few_rooms, tmp_path):
    checkpoint = read_checkpoint(run / 'epoch_4.pth')
    checkpoint['meta']['config'] = f'open({str(tmp_path / "marker")!r}, "w").close()'
    torch.save(checkpoint, tmp_path / 'epoch_4.pth')
    trainer(few_rooms, tmp_path, resume=True).train()
    assert (tmp_path / 'final.pth').exists() and not (tmp_path / 'marker').exists()


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['pimae/pretrain_sunrgdb'], 'closest shipped ones: pimae/pretrain_sunrgbd'),
        ([DEMO, '--data', 'nowhere'], 'nowhere: no such folder'),
        ([DEMO], 'data/rooms/sunrgbd_infos_train.pkl: no such info file'),
        ([DEMO, '--launcher', 'pytorch'], 'RANK is not set'),
        ([DEMO, '--data', '{}', '--cfg-options', 'model.masking.ratio=2'], 'between 0 and 1'),
        ([DEMO, '--data', '{}', '--cfg-options', 'model.masking.type=Nope'], 'Nope'),
        ([DEMO, '--data', '{}', '--cfg-options', 'model.masking.rate=0.5'], 'rate'),
    ],
)
def test_mistakes_get_one_message(few_rooms, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(['train', *(x.format(few_rooms) for x in arguments)]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_a_set_smaller_than_a_batch_and_without_validation_trains(few_rooms, tmp_path):
    data = shutil.copytree(few_rooms, tmp_path / 'set')
    infos = pickle.loads((data / 'sunrgbd_infos_val.pkl').read_bytes())
    (data / 'sunrgbd_infos_val.pkl').write_bytes(pickle.dumps({**infos, 'data_list': []}))
    runner = trainer(data, tmp_path / 'run', batch_size=256, epochs=2, amp=True)
    runner.train()
    assert runner.iter == 2 and runner.val_loop is None and runner.optim_wrapper.bf16
    assert 'total batch of 18' in next(tmp_path.glob('run/*/*.log')).read_text()


def test_a_full_disk_keeps_the_previous_checkpoint(run, few_rooms, tmp_path, monkeypatch):
    def fill_disk(path, content):
        path.write_text('half')
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shutil.copy(run / 'epoch_3.pth', tmp_path)
    cfg = apis.load_config(DEMO, {**OPTIONS, 'default_hooks.checkpoint.max_keep_ckpts': 1})
    options = dict(data=few_rooms, work_dir=tmp_path, epochs=4, resume=True)
    with monkeypatch.context() as patch, pytest.raises(UserError, match='epoch_4.pth.*No space'):
        patch.setattr(Path, 'write_bytes', fill_disk)
        apis.train(cfg, **options)
    assert [path.name for path in tmp_path.glob('*.pth')] == ['epoch_3.pth']
    apis.train(cfg, **options)
    assert sorted(path.name for path in tmp_path.glob('*.pth')) == ['epoch_4.pth', 'final.pth']


class Spoil(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == 2:
            data_batch['points'][0] *= 1e30
            self.name = data_batch['names'][0]


def test_a_bad_sample_is_named_and_never_reaches_a_checkpoint(few_rooms, tmp_path):
    runner, spoil = trainer(few_rooms, tmp_path, epochs=2), Spoil()
    runner.register_hook(spoil)
    runner.train()
    log = next(tmp_path.glob('*/*.log')).read_text()
    assert f'Step 3 was skipped: its loss is not finite. Samples: {spoil.name}' in log
    checkpoint = read_checkpoint(tmp_path / 'epoch_2.pth')
    assert all(tensor.isfinite().all() for tensor in checkpoint['state_dict'].values())
    assert checkpoint['optimizer']['state'][0]['step'] == 3


def test_the_stored_checkpoint_of_format_1_opens_whole():
    path = Path(__file__).parents[1] / 'fixtures' / 'checkpoint-v1.pth'
    checkpoint = read_checkpoint(path)
    model = MODELS.build(checkpoint['meta']['pimae']['config']['model']).eval()
    load_weights(model, checkpoint, path)
    cloud = (torch.arange(192.0) ** 1.5).sin().view(64, 3)
    frames = Frames(cloud[None], torch.arange(192.0).sin().view(1, 3, 8, 8), torch.eye(3, 4)[None])
    cls = model(frames, [0], mode='tensor').cls[0]
    assert cls.tolist() == pytest.approx([0.3667, 0.6934, -0.1589, 0.3573], abs=1e-4)
