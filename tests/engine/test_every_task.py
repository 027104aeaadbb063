"""What docs/reliability.md promises, for the demo config of every task."""

import pickle
import re
import shutil

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from PIL import Image

from pimae import apis
from pimae.cli import main
from pimae.engine.checkpoints import read_checkpoint
from pimae.io.infos import encode_infos, read_infos
from tests.kitti_fixtures import write_kitti

NO_DOWNLOAD = {'model.backbone.weights': None}
TASKS = {
    'pimae/pretrain_demo': ('rooms', {}),
    'pimae/3detr_demo': ('rooms', {}),
    'pimae/groupfree3d_demo': ('rooms', {}),
    'pimae/detr_demo': ('rooms', NO_DOWNLOAD),
    'pimae/monodetr_demo': ('kitti', NO_DOWNLOAD),
    'pimae/fewshot_demo': ('classes', {}),
    'obitonet/demo': ('rooms', {}),
}


@pytest.fixture(scope='module')
def sets(few_rooms, tmp_path_factory):
    root = tmp_path_factory.mktemp('sets')
    shutil.copytree(few_rooms, root / 'rooms', ignore=shutil.ignore_patterns('cache'))
    infos = read_infos(few_rooms / 'sunrgbd_infos_train.pkl')
    four = encode_infos(infos['metainfo'], infos['data_list'][:4])
    (root / 'rooms/sunrgbd_infos_train.pkl').write_bytes(four)
    write_kitti(root / 'raw')
    assert main(['prepare', 'kitti', str(root / 'raw'), str(root / 'kitti')]) == 0
    noise = np.random.default_rng(0).integers(256, size=(25, 32, 32, 3), dtype=np.uint8)
    for index, pixels in enumerate(noise):
        (root / f'classes/{index}').mkdir(parents=True)
        Image.fromarray(pixels).save(root / f'classes/{index}/0.png')
    return root


class SpoilFirstStep(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        layers = [m for m in runner.model.modules() if isinstance(m, torch.nn.Linear)]
        self.handles = [
            layer.register_forward_hook(lambda *call: call[-1] * torch.nan)
            for layer in (layers if runner.iter == 0 else [])
        ]

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        for handle in self.handles:
            handle.remove()


@pytest.mark.parametrize('task', TASKS)
def test_a_bad_step_is_skipped_and_a_resumed_run_with_workers_is_identical(sets, tmp_path, task):
    kind, options = TASKS[task]
    options = {'default_hooks.checkpoint.interval': 1, 'train_dataloader.num_workers': 1, **options}
    cfg = apis.load_config(task, options)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    batch_size = {'rooms': 2, 'kitti': 1, 'classes': 8}[kind]
    common = dict(data=sets / kind, epochs=2, batch_size=batch_size)
    runner = apis.build_trainer(cfg, work_dir=tmp_path, **common)
    runner.register_hook(SpoilFirstStep())
    runner.train()
    log = next(tmp_path.glob('*/*.log')).read_text()
    assert re.findall(r'Step (\d+) was skipped.*Samples: .*\.(?:bin|png|jpg)', log) == ['1']

    first = str(tmp_path / 'epoch_1.pth')
    resumed = apis.train(cfg, work_dir=tmp_path / 'resumed', resume=first, **common)
    paths = (first, tmp_path / 'final.pth', resumed)
    halfway, unbroken, resumed = (read_checkpoint(path)['state_dict'] for path in paths)
    assert not all(torch.equal(halfway[name], unbroken[name]) for name in unbroken)
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)  # NaN fails too


def train(task, data, capsys):
    options = [f'{key}={value}' for key, value in TASKS[task][1].items()]
    options = ['--cfg-options', 'train_dataloader.num_workers=1', *options]
    work_dir = str(data.parent / 'run')
    assert main(['train', task, '--data', str(data), '--work-dir', work_dir, *options]) == 1
    message = capsys.readouterr().err.rpartition('pimae: ')[2]
    assert 'Traceback' not in message
    return message


@pytest.mark.parametrize('task', TASKS)
def test_a_damaged_frame_is_named(sets, tmp_path, capsys, task):
    data = shutil.copytree(sets / TASKS[task][0], tmp_path / 'set')
    for path in data.rglob('*.*'):
        if path.suffix in ('.bin', '.png', '.jpg'):
            path.write_bytes(path.read_bytes()[:50])
    assert re.match(rf'{re.escape(str(data))}\S+\.(bin|png|jpg): ', train(task, data, capsys))


@pytest.mark.parametrize('task', [task for task in TASKS if 'fewshot' not in task])
def test_an_info_file_cannot_run_code(sets, tmp_path, capsys, task):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / 'marker'), 'w')

    data = shutil.copytree(sets / TASKS[task][0], tmp_path / 'set')
    for path in data.glob('*.pkl'):
        path.write_bytes(pickle.dumps({**read_infos(path), 'note': Marker()}))
    assert 'not a pickle of plain data' in train(task, data, capsys)
    assert not (tmp_path / 'marker').exists()


@pytest.mark.parametrize('task', [t for t in TASKS if TASKS[t][0] == 'rooms' and '/detr' not in t])
def test_odd_clouds_train_and_a_far_outlier_is_named(sets, tmp_path, capsys, task):
    data = shutil.copytree(sets / 'rooms', tmp_path / 'set')
    items = read_infos(data / 'sunrgbd_infos_train.pkl')['data_list']
    few, identical, stray, far = (data / 'points' / x['lidar_points']['lidar_path'] for x in items)
    cloud = np.fromfile(far, np.float32).reshape(-1, 6)
    cloud[:5].tofile(few)
    cloud[[0] * 3000].tofile(identical)
    cloud[0, 1] = 60
    cloud[:3000].tofile(stray)
    cfg = apis.load_config(task)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    apis.train(cfg, data=data, work_dir=tmp_path / 'odd', epochs=1, batch_size=1)
    assert 'was skipped' not in next(tmp_path.glob('odd/*/*.log')).read_text()

    cloud[0, 1] = 1e4
    cloud.tofile(far)
    assert train(task, data, capsys).startswith(f'{far}: has a value of 1e+04')
