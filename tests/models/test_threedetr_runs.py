import pytest
import torch
from mmengine.dataset import pseudo_collate
from mmengine.evaluator import Evaluator
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DATASETS, DefaultScope

from pimae import apis
from pimae.engine.recipe import use_data
from tests.detection import (
    build,
    load_config,
    random_scene,
    use_few_points,
    votenet_scenes,
    write_set,
)
from tests.scannet_fixtures import prepared_scannet


def first_frames(loader, count):
    dataset = DATASETS.build(loader.dataset)
    return pseudo_collate([dataset[index] for index in range(count)]), dataset.metainfo


@pytest.fixture
def scope():
    with DefaultScope.overwrite_default_scope('mmdet3d'):
        yield


@pytest.mark.parametrize('name', ['sunrgbd', 'masked_sunrgbd', 'scannet'])
def test_the_papers_configs_take_a_step_and_predict(name, few_rooms, tmp_path, scope, device):
    cfg = load_config(f'3detr_{name}')
    cfg.model.backbone.tokenizer.count = 256  # Everything else is as shipped.
    if 'masked' in name:
        cfg.model.backbone.downsample.count = 128
    use_data(cfg, prepared_scannet(tmp_path) if name == 'scannet' else few_rooms)
    model = build(cfg).to(device)
    before = [parameter.clone() for parameter in model.backbone.parameters()]
    batch, metainfo = first_frames(cfg.train_dataloader, 1)
    losses = model.train_step(batch, build_optim_wrapper(model, cfg.optim_wrapper))
    assert losses['loss'].isfinite() and losses['loss_centre'] > 0
    assert not any(map(torch.equal, before, model.backbone.parameters()))

    with torch.no_grad():
        (sample,) = model.eval().test_step(first_frames(cfg.test_dataloader, 1)[0])
    found = sample.pred_instances_3d
    assert found.labels_3d.unique().tolist() == list(range(len(metainfo['classes'])))
    assert found.bboxes_3d.yaw.any() == (name != 'scannet')


def test_own_classes_from_training_to_scores(tmp_path):
    scenes = [random_scene(seed, 3) for seed in range(3)]
    scenes = [(cloud, boxes, labels % 2) for cloud, boxes, labels in scenes]
    data = write_set(tmp_path / 'data', [*scenes, (scenes[0][0], None, None)], ['pallet', 'drum'])
    cfg = use_few_points(small_tuned(), 300)
    final = apis.train(cfg, data=data, work_dir=tmp_path / 'run', epochs=1)
    stored = torch.load(final)['meta']
    assert stored['pimae']['config']['model']['bbox_head']['num_classes'] == 2
    scores = apis.test(cfg, final, data=data, work_dir=tmp_path / 'test')
    assert {'pallet_AP_0.25', 'drum_AP_0.25', 'mAP_0.25'} <= set(scores)


def small_3detr():
    cfg = load_config('3detr_sunrgbd')
    backbone, head = cfg.model.backbone, cfg.model.bbox_head
    backbone.tokenizer.update(count=64, radius=0.4, neighbours=8, widths=(16, 32, 48))
    for stack in (*backbone.encoder.values(), head.decoder):
        stack.update(depth=1, width=48, ffn_width=64, dropout=0.0)
    head.update(in_width=48, num_queries=48, dropout=0.0)
    return cfg


def small_tuned():
    cfg = load_config('small/3detr_tuned')
    cfg.model.backbone.update(num_points=256, width=32, shared_depth=1)
    cfg.model.backbone.points.update(num_groups=64, group_size=8, hidden=(8, 16, 16))
    cfg.model.bbox_head.update(num_queries=32, neighbours=4, stages=1)
    cfg.model.bbox_head.block.width = 32
    return cfg


@pytest.mark.parametrize('make, least_ap25', [(small_3detr, 0.9), (small_tuned, 0.6)])
def test_overfits_real_frames(make, least_ap25, shared_data, tmp_path, scope):
    cfg, steps = make(), 140
    scenes = votenet_scenes(shared_data)
    use_data(use_few_points(cfg, 2048), write_set(tmp_path, scenes, list('abcdefghij')))
    cfg.train_dataloader.dataset.pipeline = [
        *cfg.test_dataloader.dataset.pipeline[:-1],
        dict(type='LoadAnnotations3D'),
        cfg.train_dataloader.dataset.pipeline[-1],
    ]
    batch, _ = first_frames(cfg.train_dataloader, len(scenes))
    torch.manual_seed(0)
    model = build(cfg)
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    for step in range(steps):
        optimiser.param_groups[0]['lr'] = 5e-3 * min((step + 1) / 5, 1 - step / steps)
        model.train_step(batch, optimiser)

    evaluator = Evaluator(cfg.test_evaluator)
    batch, evaluator.dataset_meta = first_frames(cfg.test_dataloader, len(scenes))
    with torch.no_grad():
        evaluator.process(model.eval().test_step(batch), batch)
    assert evaluator.evaluate(len(scenes))['mAP_0.25'] >= least_ap25
