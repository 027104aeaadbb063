import json
import math
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from mmengine.model import MMDistributedDataParallel
from mmengine.optim import OptimWrapper

from pimae.models.boxes import pad_targets
from pimae.models.heads.refining import _own_tokens
from pimae.models.losses.set_prediction import SetPrediction
from tests.detection import as_batch, build, fill_weights, load_config, random_scene, shrink

# What facebookresearch/3detr (a5d1aad) gives for the same weights and scenes, with its clockwise
# headings negated: three queries of the last scene, the number of detections, and the losses.
RELEASED = json.loads(Path(__file__).with_name('released_3detr.json').read_text())
CONFIGS = ['3detr_sunrgbd', '3detr_scannet', '3detr_masked_sunrgbd', '3detr_demo']


def small_model(name):
    torch.manual_seed(0)
    cfg = load_config(name)
    if name != '3detr_demo':
        return build(shrink(cfg, dropout=0.1))
    cfg.model.backbone.tokenizer.update(count=64, features=0)
    cfg.model.bbox_head.num_queries = 16
    return build(cfg)


@pytest.mark.parametrize('name', RELEASED)
def test_equals_the_released_code(name):
    expected, rotated = RELEASED[name], 'sunrgbd' in name
    cfg = shrink(load_config(name))
    if rotated:  # The released rotated GIoU is wrong, so both sides match without it.
        # A trace of it settles a tie of L1 costs, which the CPU's rounding would otherwise decide.
        cfg.model.bbox_head.loss.costs.giou = 1e-3
    model = fill_weights(build(cfg)).eval()
    batch = as_batch([random_scene(seed, count, rotated) for seed, count in enumerate([3, 0, 6])])
    with torch.no_grad():
        boxes, objectness, _ = (x[2, [0, 7, 15]] for x in model(batch['inputs'], mode='tensor'))
        detections = [len(sample.pred_instances_3d) for sample in model.test_step(batch)]
        losses = model.train()(**batch, mode='loss')

    error = boxes - torch.tensor(expected['boxes'])
    error[:, 6] = (error[:, 6] + math.pi) % (2 * math.pi) - math.pi
    assert error.abs().max() < 1e-4
    assert objectness.tolist() == pytest.approx(expected['objectness'], abs=1e-4)
    assert detections == expected['detections']
    assert {k: v.item() for k, v in losses.items()} == pytest.approx(expected['losses'], rel=1e-4)


def test_the_paper_size_has_the_released_parameter_count():
    assert sum(p.numel() for p in build(load_config('3detr_sunrgbd')).parameters()) == 8_299_625


def test_matching_tells_boxes_apart_by_their_rotation_alone():
    boxes = torch.tensor([[0, 0, 0, 2, 0.2, 1, -0.5 * turn] for turn in range(6)])
    samples = as_batch([(None, boxes, torch.zeros(6).long())])['data_samples']
    order = torch.tensor([3, 5, 0, 4, 1, 2])
    turns = boxes[order, 6] / (math.pi / 6)
    prediction = SetPrediction(
        logits=torch.zeros(1, 1, 6, 11),
        boxes=boxes[None, None, order],
        bins=50 * torch.eye(12)[None, None, turns.round().long()],
        residuals=(2 * (turns - turns.round()))[None, None, :, None].expand(1, 1, 6, 12),
    )
    criterion = small_model('3detr_sunrgbd').bbox_head.criterion
    losses = criterion(prediction, pad_targets(samples, 'cpu'), torch.ones(1, 1, 3))
    assert losses.pop('loss_label') == pytest.approx(math.log(11))
    assert sum(losses.values()) < 1e-6


def test_tokens_belong_to_the_box_they_are_in_and_every_box_gets_one():
    boxes = torch.tensor([[0, 0, 0, 4, 0.4, 1, math.pi / 4], [9, 0, 0, 0.1, 0.1, 0.1, 0]])
    scenes = [(None, boxes, torch.zeros(2).long()), (None, boxes[:0], torch.zeros(0).long())]
    centres = torch.tensor([[1.0, 1, 0], [-1, -1, 0], [1, -1, 0], [8, 0, 0]]).expand(2, -1, -1)
    owners, shares = _own_tokens(centres, pad_targets(as_batch(scenes)['data_samples'], 'cpu'))
    assert torch.where(shares > 0, owners, -1).tolist() == [[0, 0, -1, 1], [-1] * 4]


@pytest.mark.parametrize('name', CONFIGS)
@pytest.mark.parametrize('counts', [(0, 0), (70, 1)])
@pytest.mark.parametrize('bf16', [False, True])
def test_every_parameter_gets_a_finite_gradient(device, name, counts, bf16):
    model = small_model(name).to(device)
    scenes = [random_scene(seed, n, 'scannet' not in name) for seed, n in enumerate(counts)]
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        losses = model(**model.data_preprocessor(as_batch(scenes)), mode='loss')
    assert all(loss.dtype == torch.float32 for loss in losses.values())
    sum(losses.values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters())
    assert len(model.eval().test_step(as_batch(scenes))) == 2


@pytest.mark.parametrize('name', ['3detr_sunrgbd', '3detr_demo'])
def test_degenerate_clouds(name):
    model = small_model(name)
    cloud, boxes, labels = random_scene(0, 2)
    flat = cloud * torch.tensor([1, 1, 0])
    batch = as_batch([(flat, boxes, labels), (torch.ones_like(cloud), boxes, labels)])
    assert sum(model(**batch, mode='loss').values()).isfinite()
    # A bad step must reach the optimiser's guard rather than raise in the matching.
    batch['inputs']['points'][0][0] = torch.nan
    assert sum(model(**batch, mode='loss').values()).isnan()


@pytest.mark.parametrize('name', ['3detr_sunrgbd', '3detr_demo'])
def test_a_scene_is_predicted_the_same_in_any_batch(name):
    model = fill_weights(small_model(name)).eval()
    clouds = [random_scene(seed, 0)[0] for seed in range(3)]
    together, alone = (model({'points': x}, mode='tensor') for x in (clouds, clouds[2:]))
    for ours, theirs in zip(together, alone, strict=True):
        torch.testing.assert_close(ours[2], theirs[0], atol=1e-3, rtol=1e-3)


def train_as_rank(rank, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        'gloo', f'file://{folder}/store', timedelta(seconds=60), world_size=2, rank=rank
    )
    for name in ('3detr_sunrgbd', '3detr_demo'):
        model = MMDistributedDataParallel(module=small_model(name), broadcast_buffers=False)
        optimiser = OptimWrapper(torch.optim.SGD(model.parameters(), 0.01))
        for step in range(2):
            model.train_step(as_batch([random_scene(step, 4 * rank)] * 2), optimiser)
        torch.save(
            torch.nn.utils.parameters_to_vector(model.parameters()), folder / f'{name}{rank}'
        )
    torch.distributed.destroy_process_group()


def test_one_rank_may_see_only_empty_scenes(tmp_path):
    torch.multiprocessing.spawn(train_as_rank, (tmp_path,), nprocs=2)
    for name in ('3detr_sunrgbd', '3detr_demo'):
        first, second = (torch.load(tmp_path / f'{name}{rank}') for rank in range(2))
        assert first.isfinite().all() and torch.equal(first, second)
        assert (first != torch.nn.utils.parameters_to_vector(small_model(name).parameters())).any()
