"""MonoDETR's configs, from prepared frames to scores."""

import pytest
import torch
from mmdet3d.evaluation import KittiMetric as StockMetric
from mmengine.dataset import pseudo_collate
from mmengine.evaluator import Evaluator
from mmengine.registry import DATASETS, MODELS, DefaultScope

from pimae import apis
from pimae.engine.transfer import Transfer
from pimae.errors import UserError
from pimae.models.losses.monodetr import MonoPrediction
from pimae.models.tasks.monodetr import _targets
from pimae.prepare.kitti import prepare_kitti
from tests.detection import build
from tests.kitti_fixtures import write_kitti
from tests.monodetr import small_config

KEY = 'Kitti metric/pred_instances_3d/KITTI/Car_'


def shrunk(name):
    cfg = small_config(name)
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.num_workers = 0
        loader.dataset.pipeline[-2].size = (64, 192)
    return cfg


@pytest.mark.parametrize('ours, theirs, count', [('kitti', 'sunrgbd', 36), ('demo', 'demo', 24)])
def test_the_depth_encoder_takes_the_shared_blocks(tmp_path, ours, theirs, count):
    source = build(apis.load_config(f'pimae/pretrain_{theirs}'))
    shared = {k: v for k, v in source.state_dict().items() if k.startswith('backbone.shared')}
    torch.save({'state_dict': shared}, tmp_path / 'pimae.pth')
    cfg = apis.load_config(f'pimae/monodetr_{ours}')
    model = torch.nn.ModuleDict({'encoder': MODELS.build(cfg.model.encoder)})
    loaded = Transfer(cfg.model.init_cfg.modules, str(tmp_path / 'pimae.pth')).load(model)
    assert list(loaded.values()) == [count]
    x = torch.randn(1, 5, cfg.model.encoder.block.width)
    expected = source.backbone.shared.encoder.eval()(x)
    torch.testing.assert_close(model.encoder.predictor.encoder.eval()(x), expected)


def test_the_papers_recipe_trains_and_tests_and_unlabelled_frames_are_refused(tmp_path):
    data, cfg = tmp_path / 'kitti', shrunk('monodetr_kitti')
    prepare_kitti(write_kitti(tmp_path / 'download'), data)
    cfg.model.test_cfg.min_score = 0
    final = apis.train(cfg, data=data, work_dir=tmp_path / 'run', epochs=1)
    assert len(list(final.parent.glob('best_*Car_3D_AP40_moderate_strict*.pth'))) == 1
    assert apis.test(cfg, final, data=data, work_dir=tmp_path)[f'{KEY}3D_AP40_easy_strict'] == 0
    cfg.test_dataloader.dataset.update(
        ann_file='kitti_infos_test.pkl', data_prefix=dict(img='testing/image_2')
    )
    with pytest.raises(UserError, match=r'testing/image_2/000000\.png: has no labels'):
        apis.test(cfg, final, data=data, work_dir=tmp_path)


def test_a_network_that_outputs_its_targets_scores_in_full_in_both_metrics(real_kitti):
    cfg = shrunk('monodetr_demo')
    with DefaultScope.overwrite_default_scope('mmdet3d'):
        train, val = (
            DATASETS.build({**loader.dataset, 'data_root': str(real_kitti)})
            for loader in (cfg.train_dataloader, cfg.val_dataloader)
        )
    model = build(cfg)
    data = model.data_preprocessor(pseudo_collate([train[i] for i in range(16)]))
    samples = data['data_samples']
    code, _, present = _targets(model._view(data['inputs']['imgs'], samples), samples)
    cars = int(present.sum())
    assert cars == 21

    def scores(metric, shown):
        angles, log_scales = code.angles[..., None], code.depths / 100
        logits = torch.where(shown, 9.0, -9.0)[..., None]
        ideal = MonoPrediction(*code[:4], logits, log_scales, 0 * angles, angles)
        model._forward = lambda inputs: MonoPrediction(*(x[None] for x in ideal))
        evaluator = Evaluator(metric)
        evaluator.dataset_meta = val.metainfo
        evaluator.process(model.test_step(frames))
        return evaluator.evaluate(16)

    frames = pseudo_collate([val[i] for i in range(16)])
    ours = scores(cfg.val_evaluator, present)
    assert ours[f'{KEY}3D_recall_hard_loose'] == 100
    # Each car found adds one of the 41 recall points, and AP40 leaves out the first.
    assert (
        ours[f'{KEY}3D_AP40_hard_strict'] == ours[f'{KEY}2D_AP40_hard_strict'] == 2.5 * (cars - 1)
    )
    stock = scores(StockMetric(str(real_kitti / 'kitti_infos_trainval.pkl')), present)
    assert {k: v for k, v in ours.items() if '3D_AP' in k}.items() <= stock.items()
    near = present & (code.depths < 25)
    recall = scores(cfg.val_evaluator, near)[f'{KEY}3D_recall_hard_loose']
    assert recall == pytest.approx(100 * near.sum().item() / cars, abs=1e-3)
