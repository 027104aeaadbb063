"""The mended head, with mmdet3d's own as the oracle wherever that one works."""

import pytest
import torch
from mmdet3d.structures import DepthInstance3DBoxes, PointData
from torch.testing import assert_close

from pimae.evaluation.indoor import IndoorMetric
from tests.detection import as_batch, build, load_config, random_scene, votenet_scenes
from tests.groupfree3d import shrink


def small_model(name, head='pimae.GroupFree3DHead'):
    cfg = shrink(load_config(f'groupfree3d_{name}'))
    cfg.model.bbox_head.type = head
    layers = cfg.model.bbox_head.transformerlayers  # The two heads draw their dropout differently.
    layers.attn_cfgs.attn_drop = layers.attn_cfgs.dropout_layer.drop_prob = 0.0
    layers.ffn_cfgs.ffn_drop = 0.0
    if name == 'sunrgbd':  # The host indexes mean sizes even when nothing uses them.
        cfg.model.bbox_head.bbox_coder.update(num_sizes=10, mean_sizes=[[1, 1, 1]] * 10)
    torch.manual_seed(0)
    return build(cfg)


def batch_of(counts, name):
    """Scenes of large boxes. ScanNet's have masks, in which each box is an instance."""
    scenes = [random_scene(seed, count, name == 'sunrgbd') for seed, count in enumerate(counts)]
    for _, boxes, _ in scenes:
        boxes[:, 3:6] += 0.4
    batch = as_batch(scenes)
    for (cloud, boxes, labels), sample in zip(scenes, batch['data_samples'], strict=True):
        sample.set_metainfo({'box_type_3d': DepthInstance3DBoxes})
        sample.gt_pts_seg = PointData()
        if name == 'scannet':
            background = torch.full((len(cloud), 1), 0.6)
            instances = torch.cat([torch.cdist(cloud, boxes[:, :3]), background], 1).argmin(1)
            sample.gt_pts_seg.pts_instance_mask = instances * 3
            sample.gt_pts_seg.pts_semantic_mask = torch.cat([labels, torch.tensor([18])])[instances]
    return batch


def losses(model, batch):
    torch.manual_seed(0)
    return model(**batch, mode='loss')


@pytest.mark.parametrize('name', ['sunrgbd', 'scannet'])
def test_losses_equal_those_of_the_stock_head(name, monkeypatch):
    stock, batch = small_model(name, 'GroupFree3DHead'), batch_of([3, 0, 2], name)
    if name == 'sunrgbd':
        with pytest.raises(RuntimeError, match='points_in_boxes_part'):
            losses(stock, batch)
        # Its loop is written for the table that the other function returns.
        table = DepthInstance3DBoxes.points_in_boxes_all
        monkeypatch.setattr(DepthInstance3DBoxes, 'points_in_boxes_part', table)
    expected = losses(stock, batch)
    assert expected['s2.center_loss'] > 0
    assert_close(losses(small_model(name), batch), expected)


@pytest.mark.parametrize('name', ['sunrgbd', 'scannet'])
def test_a_batch_gives_what_the_stock_head_gives_scene_by_scene(name):
    model, stock = small_model(name).eval(), small_model(name, 'GroupFree3DHead').eval()
    for stage in [*model.bbox_head.prediction_heads, *stock.bbox_head.prediction_heads]:
        stage.conv_reg.weight.data *= 0.02  # The host lets sizes go negative.
        stage.conv_reg.bias.data[-3:] = 0.6
    model.bbox_head.test_cfg.nms_thr = stock.bbox_head.test_cfg.nms_thr = 0.5
    batch = batch_of([1, 1, 1], name)
    with torch.no_grad():
        found = [sample.pred_instances_3d for sample in model(**batch, mode='predict')]
        for ours, cloud, sample in zip(found, *batch['inputs'].values(), batch['data_samples']):  # noqa: B905
            expected = stock({'points': [cloud]}, [sample], mode='predict')[0].pred_instances_3d
            mine, theirs = (one[one.scores_3d.argsort()] for one in (ours, expected))
            assert len(mine) > model.bbox_head.num_classes
            assert_close(mine.scores_3d, theirs.scores_3d)
            assert_close(mine.bboxes_3d.tensor.sum(0), theirs.bboxes_3d.tensor.sum(0))


def test_negative_sizes_never_reach_a_prediction():
    model = small_model('sunrgbd').eval()
    model.bbox_head.prediction_heads[-1].conv_reg.bias.data[-3:] = -5
    with torch.no_grad():
        found = model(**batch_of([1], 'sunrgbd'), mode='predict')[0].pred_instances_3d
    assert len(found) and (found.bboxes_3d.dims > 0).all()


@pytest.mark.parametrize('name', ['sunrgbd', 'scannet'])
@pytest.mark.parametrize('counts', [(0, 0), (70, 0)])
def test_every_parameter_gets_a_gradient_with_no_box_or_very_many(device, name, counts):
    """Under DDP, a rank that left one out would stall the others."""
    model = small_model(name).to(device)
    batch = model.data_preprocessor(batch_of(counts, name), training=True)
    with torch.autocast(device.type, torch.bfloat16, enabled=any(counts)):
        parts = losses(model, batch)
    model.parse_losses(parts)[0].backward()
    assert (parts['s0.center_loss'] > 0) == any(counts)
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def test_the_margin_claims_seeds_just_outside_a_box():
    model = small_model('sunrgbd')
    floor = random_scene(0, 0)[0] * torch.tensor([1, 1, 0])
    hovering = floor, torch.tensor([[0, 2, 0.52, 9, 9, 1, 0]]), torch.tensor([0])
    assert losses(model, as_batch([hovering] * 2))['s0.center_loss'] == 0
    model.bbox_head.train_cfg.margin = 0.03
    assert losses(model, as_batch([hovering] * 2))['s0.center_loss'] > 0


def test_the_decoder_is_initialised_by_xaviers_rule():
    head = small_model('sunrgbd').bbox_head
    weight = head.decoder_layers[0].ffns[0].layers[1].weight
    weight.data.zero_()
    head.init_weights()
    assert weight.std().item() == pytest.approx((2 / sum(weight.shape)) ** 0.5, rel=0.15)


def test_a_residual_neck_starts_as_no_neck():
    neck, seeds = build(load_config('groupfree3d_demo')).neck, torch.randn(2, 96, 9)
    assert torch.equal(neck({'fp_features': [seeds]})['fp_features'][0], seeds)


def test_it_overfits_real_frames(shared_data):
    scenes = [scene for scene in votenet_scenes(shared_data) if len(scene[1])]
    scenes = [(cloud[:10_000], boxes, labels) for cloud, boxes, labels in scenes]
    cfg = load_config('groupfree3d_demo')
    cfg.model.backbone.update(in_channels=3, num_points=(128, 32, 16), num_samples=(8, 8, 8))
    cfg.model.neck.encoder.pop('shared')
    cfg.model.bbox_head.update(num_proposal=48, num_decoder_layers=1)
    torch.manual_seed(0)
    model, batch, steps = build(cfg), as_batch(scenes), 110
    optimizer = torch.optim.AdamW(model.parameters(), 4e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        model.parse_losses(model(**batch, mode='loss'))[0].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()

    metric = IndoorMetric()
    metric.dataset_meta = {'classes': list('abcdefghij')}
    with torch.no_grad():
        for sample in model.eval()(**batch, mode='predict'):
            truth = {f'gt_{name}': value for name, value in sample.gt_instances_3d.items()}
            metric.process({}, [{**sample.to_dict(), 'eval_ann_info': truth}])
    assert metric.evaluate(len(scenes))['mAP_0.25'] >= 0.9
