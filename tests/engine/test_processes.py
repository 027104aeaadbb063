"""Runs in several processes, through the scripts that users call."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
import torch.nn.functional as F
from torch.nn.parallel import DistributedDataParallel

from pimae import apis
from pimae.engine.checkpoints import read_checkpoint
from pimae.io.infos import encode_infos, read_infos
from pimae.structures import Frames
from tests import detection
from tests.pretraining.helpers import build_model, random_frames

DEMO = 'pimae/pretrain_demo'
TOOLS = Path(__file__).parents[2] / 'tools'


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return str(probe.getsockname()[1])


def start(script, *arguments, cwd, **env):
    env = dict(os.environ, PYTHON=sys.executable, CUDA_VISIBLE_DEVICES='', **env)
    return subprocess.Popen([TOOLS / script, *arguments], env=env, cwd=cwd)


def test_two_processes_share_the_batch_and_learn_then_two_nodes_score(few_rooms, tmp_path):
    common = ['--data', few_rooms, '--work-dir', tmp_path]
    options = ['--epochs', '12', '--batch-size', '6', *common]
    assert (
        start('dist_train.sh', DEMO, '2', *options, cwd=tmp_path, PORT=free_port()).wait(400) == 0
    )
    final = tmp_path / 'final.pth'
    assert read_checkpoint(final)['meta']['iter'] == 12 * 18 // 6
    rows = map(json.loads, next(tmp_path.glob('*/vis_data/scalars.json')).read_text().splitlines())
    losses = [row['loss_points'] for row in rows if 'loss_points' in row]
    assert losses[-1] < 0.9 * losses[0]

    # Three frames do not divide between two processes, so the sampler repeats one.
    infos = read_infos(few_rooms / 'sunrgbd_infos_train.pkl')
    (tmp_path / 'three.pkl').write_bytes(encode_infos(infos['metainfo'], infos['data_list'][:3]))
    three = {'test_dataloader.dataset.ann_file': str(tmp_path / 'three.pkl')}
    options = [DEMO, final, '1', *common, '--cfg-options', *map('='.join, three.items())]
    cluster = dict(NNODES='2', MASTER_ADDR='127.0.0.1', PORT=free_port())
    nodes = [start('dist_test.sh', *options, cwd=tmp_path, NODE_RANK=x, **cluster) for x in '01']
    assert [node.wait(400) for node in nodes] == [0, 0]
    cfg = apis.load_config(DEMO, three)
    alone = apis.test(cfg, final, data=few_rooms, work_dir=tmp_path / 'alone')
    assert json.loads((tmp_path / 'metrics.json').read_text()) == pytest.approx(alone, rel=1e-3)


def test_a_killed_run_with_a_data_worker_resumes_bit_for_bit(few_rooms):
    options = ['default_hooks.checkpoint.interval=1', 'train_dataloader.num_workers=1']
    train = [DEMO, '--data', few_rooms, '--epochs', '12', '--cfg-options', *options]
    subprocess.run(
        [sys.executable, TOOLS / 'kill_test.py', '--kills', '1', '--seed', '4', '--', *train],
        check=True,
    )


def test_the_slurm_script_passes_its_arguments_to_srun(tmp_path):
    (tmp_path / 'srun').write_text('#!/bin/sh\nprintf "%s\\n" "$@" > seen\n')
    (tmp_path / 'srun').chmod(0o755)
    arguments = ['gpus', 'my job', DEMO, 'my run', '--epochs', '2']
    env = dict(PATH=f'{tmp_path}{os.pathsep}{os.environ["PATH"]}', GPUS='16')
    assert start('slurm_train.sh', *arguments, cwd=tmp_path, **env).wait() == 0
    seen = (tmp_path / 'seen').read_text().splitlines()
    assert {'--job-name=my job', '--ntasks=16', '--ntasks-per-node=8'} <= set(seen)
    assert seen[-6:] == [DEMO, '--work-dir=my run', '--epochs', '2', '--launcher', 'slurm']


def gradients(rank=0, processes=1):
    """Of one batch of four, with batch norm and dropout at rest and the masks fixed."""
    frames, pretraining = random_frames(4), build_model(DEMO).eval()
    pretraining.forward = lambda frames, seeds, mode: pretraining.loss(frames, seeds)
    part = slice(rank, None, processes)
    frames = Frames(frames.points[part], frames.images[part], frames.camera[part])
    detector = detection.fill_weights(detection.build(detection.load_config('3detr_demo'))).eval()
    scenes = [detection.random_scene(seed, count) for seed, count in enumerate((5, 0, 3, 1))]
    scenes = [(F.pad(cloud, (0, 1)), *truth) for cloud, *truth in scenes]
    batches = {
        pretraining: dict(frames=frames, seeds=[0, 1, 2, 3][part]),
        detector: detection.as_batch(scenes[part]),
    }
    results = []
    for model, batch in batches.items():
        wrapped = DistributedDataParallel(model) if processes > 1 else model
        model.parse_losses(wrapped(**batch, mode='loss'))[0].backward()
        results.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))
    return results


def save_gradients(rank, folder):
    torch.distributed.init_process_group('gloo', f'file://{folder}/group', rank=rank, world_size=2)
    torch.save(gradients(rank, 2), folder / f'{rank}.pth')


def test_two_processes_give_the_gradient_of_one(tmp_path):
    torch.multiprocessing.spawn(save_gradients, (tmp_path,), nprocs=2)
    for shared, alone in zip(torch.load(tmp_path / '1.pth'), gradients(), strict=True):
        assert (shared - alone).norm() < 1e-4 * alone.norm()


def test_a_dead_rank_ends_the_job_on_both_nodes(few_rooms, tmp_path):
    options = [DEMO, '1', '--data', few_rooms, '--work-dir', tmp_path, '--epochs', '10000']
    cluster = dict(NNODES='2', MASTER_ADDR='127.0.0.1', PORT=free_port())
    nodes = [start('dist_train.sh', *options, cwd=tmp_path, NODE_RANK=x, **cluster) for x in '01']
    try:
        while not (tmp_path / 'last_checkpoint').exists():
            assert all(node.poll() is None for node in nodes)
            time.sleep(0.1)
        for rank in psutil.Process(nodes[1].pid).children():
            rank.kill()
        assert all(node.wait(120) != 0 for node in nodes)
    finally:
        for node in nodes:
            node.kill()
