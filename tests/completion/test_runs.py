import json

import pytest
import torch
from mmengine.hooks import Hook

from pimae import apis
from pimae.engine.checkpoints import read_checkpoint
from pimae.registry import DATASETS
from tests.completion.helpers import tiny_config

OPTIONS = {
    'default_hooks.stages.lengths': (1, 1, 1),
    'default_hooks.checkpoint.max_keep_ckpts': -1,
    'model.camera_dropout': 0.4,
    'model.network.decoder.depth': 2,
    'model.network.decoder.drop_path': 0.2,
}


def trainer(data, work_dir, **options):
    cfg = tiny_config(**OPTIONS)
    return apis.build_trainer(cfg, data=data, work_dir=work_dir, epochs=6, batch_size=3, **options)


def weights(path):
    return read_checkpoint(path)['state_dict']


class KeepStart(Hook):
    def before_train(self, runner):
        torch.save(dict(state_dict=runner.model.state_dict()), f'{runner.work_dir}/start.pth')


@pytest.fixture(scope='module')
def run(few_rooms, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp('run')
    runner = trainer(few_rooms, work_dir)
    runner.register_hook(KeepStart())
    runner.train()
    return work_dir


def test_exactly_the_frozen_tensors_stay_in_each_stage(run):
    states = [weights(run / f'{name}.pth') for name in ('start', 'epoch_2', 'epoch_4', 'final')]
    branch = ('network.image.', 'network.fusion.', 'network.support.')
    image = {key for key in states[0] if key.startswith(branch)}
    points = {key for key in states[0] if key.startswith('network.')} - image
    assert image and 'network.points.embed.norm1.running_mean' in points
    for before, after, frozen in zip(states, states[1:], (image, points, set()), strict=False):
        assert {key for key in before if torch.equal(before[key], after[key])} == frozen


def test_a_run_resumes_inside_the_second_stage_to_the_same_weights(run, few_rooms, tmp_path):
    trainer(few_rooms, tmp_path, resume=str(run / 'epoch_3.pth')).train()
    torch.testing.assert_close(
        weights(tmp_path / 'final.pth'), weights(run / 'final.pth'), rtol=0, atol=0
    )


def test_the_rival_owes_nothing_to_the_images(run, few_rooms, tmp_path):
    runner = trainer(few_rooms, tmp_path)
    runner.model.data_preprocessor.std *= 3
    runner.train()
    ours, darker = weights(run / 'final.pth'), weights(tmp_path / 'final.pth')
    for key in ours:
        if key.endswith('head.2.weight') or key.startswith('no_image.'):
            assert torch.equal(ours[key], darker[key]) == key.startswith('no_image.'), key


def test_scores_are_fixed_and_show_learning(run, few_rooms, tmp_path):
    def score(name, batch):
        cfg = tiny_config(**OPTIONS, **{'test_dataloader.batch_size': batch})
        apis.test(cfg, run / name, data=few_rooms, work_dir=tmp_path)
        return json.loads((tmp_path / 'metrics.json').read_text())

    final, start = score('final.pth', 2), score('start.pth', 1)
    clouds = ('completion', 'input', 'interpolation', 'no_image', 'wrong_image', 'no_camera')
    scores = ('cd_l1', 'cd_l2', 'f_score', 'hausdorff')
    assert set(final) == {f'{cloud}/{score}' for cloud in clouds for score in scores}
    assert all(final[f'input/{score}'] == start[f'input/{score}'] for score in scores)
    assert final['wrong_image/cd_l2'] != final['completion/cd_l2'] < final['input/cd_l2']
    for cloud in ('completion', 'no_image', 'no_camera'):
        assert final[f'{cloud}/cd_l2'] < start[f'{cloud}/cd_l2']


def test_the_wrong_image_is_another_frames(few_rooms):
    dataset = DATASETS.build({**tiny_config().test_dataloader.dataset, 'data_root': few_rooms})
    batch = dataset.__getitems__([0, 1])
    assert torch.equal(batch['wrong_images'], batch['images'].flip(0))


def test_known_centre_scores_are_named_apart(few_rooms, tmp_path):
    cfg = tiny_config('known_centres')
    final = apis.train(cfg, data=few_rooms, work_dir=tmp_path, epochs=1, batch_size=2)
    scores = apis.test(cfg, final, data=few_rooms, work_dir=tmp_path)
    assert all(key.startswith('known_centres/') for key in scores)
    assert scores['known_centres/centres_only/cd_l2'] < scores['known_centres/input/cd_l2']
