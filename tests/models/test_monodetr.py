"""MonoDETR's network, matching and losses."""

import json
import math
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pimae.models.losses.monodetr import MonoTargets, paint_depths
from pimae.models.monocular import Code
from tests.detection import build
from tests.monodetr import as_batch, comparison_case, fill, small_config, street


def losses_of(model, scenes):
    return model(**model.data_preprocessor(as_batch(scenes), True), mode='loss')


def test_the_released_code_gives_the_same_outputs_losses_gradients_and_boxes():
    """The values come from ZrrSkywalker/MonoDETR at a5dca1b, given these weights and this batch."""
    released = json.loads(Path(__file__).with_name('released_monodetr.json').read_text())
    cfg, batch = comparison_case()
    model = fill(build(cfg)).eval()
    data = model.data_preprocessor(batch, True)
    losses = model(**data, mode='loss')
    assert {k: v.item() for k, v in losses.items()} == pytest.approx(released['losses'], rel=2e-4)
    sum(losses.values()).backward()
    for name, norm in released['gradient_norms'].items():
        assert model.get_parameter(name).grad.norm().item() == pytest.approx(norm, rel=2e-3)
    with torch.no_grad():
        outputs, found = model(**data, mode='tensor'), model(**data, mode='predict')[2]
    for name, values in released['outputs'].items():
        ours = getattr(outputs, name)[-1, 2, 7].flatten()[:4]
        assert ours.tolist() == pytest.approx(values, abs=1e-4)
    best, boxes = released['best'], found.pred_instances_3d
    assert len(boxes) == 50 and boxes.labels_3d[0] == best['label']
    assert boxes.bboxes_3d.tensor[0].tolist() == pytest.approx(best['box'], abs=2e-4)
    assert found.pred_instances.bboxes[0].tolist() == pytest.approx(best['box_2d'], abs=2e-3)
    assert boxes.scores_3d[0].item() == pytest.approx(best['score'], abs=1e-4)


def test_the_depth_target_keeps_boxes_that_cross_an_edge_and_the_nearest_on_top():
    corners = torch.tensor([[[-0.2, -0.1, 0.3, 0.4], [0.2, 0.3, 0.75, 0.6], [0, 0, 1, 1]]])
    low, high = corners[..., :2], corners[..., 2:]
    sides = ((high - low) / 2).repeat_interleave(2, -1)
    code = Code((low + high) / 2, sides, torch.tensor([[9.0, 5, 1]]), None, None)
    painted = paint_depths(MonoTargets(code, None, torch.tensor([[True, True, False]])), 3, 6)
    assert painted[0].nan_to_num(posinf=0).tolist() == [
        [9, 5, 5, 5, 5, 0],
        [9, 5, 5, 5, 5, 0],
        [0, 0, 0, 0, 0, 0],
    ]


def test_an_object_whose_centre_is_outside_its_box_counts_for_nothing():
    model = fill(build(small_config())).eval()
    image, sample = street(0, 10)  # more objects than queries
    sample.gt_instances.bboxes[:3] += 40
    losses = losses_of(model, [(image, sample)])
    sample.gt_instances = sample.gt_instances[3:]
    sample.gt_instances_3d = sample.gt_instances_3d[3:]
    torch.testing.assert_close(losses, losses_of(model, [(image, sample)]))


def test_groups_train_as_if_each_were_alone_and_only_the_first_predicts():
    cfg, scenes = small_config(), [street(0, 3), street(1, 2)]
    single = build(cfg).eval()
    cfg.model.bbox_head.groups = 3
    grouped = fill(build(cfg)).eval()
    alone = []
    for queries in grouped.bbox_head.queries.flip(0):
        single.load_state_dict({**grouped.state_dict(), 'bbox_head.queries': queries[None]})
        alone.append(losses_of(single, scenes))
    for name, loss in losses_of(grouped, scenes).items():
        torch.testing.assert_close(loss, sum(one[name] for one in alone) / 3)
    data = single.data_preprocessor(as_batch(scenes))
    torch.testing.assert_close(grouped(**data), single(**data))


@pytest.mark.parametrize('counts', [(0, 0), (0, 12)])
def test_every_weight_gets_a_finite_gradient_in_bfloat16(device, counts):
    cfg = small_config()
    cfg.model.backbone.frozen_stages = 4  # Convolutions are slow to train in bfloat16 on a CPU.
    model = build(cfg).to(device).train()
    with torch.autocast(device.type, torch.bfloat16):
        losses = losses_of(model, [street(*scene) for scene in enumerate(counts)])
    assert all(loss.dtype == torch.float32 for loss in losses.values())
    sum(losses.values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_a_diverged_step_reaches_the_optimiser():
    model = build(small_config())
    model.neck.convs[0].conv.bias.data.fill_(math.nan)
    assert sum(losses_of(model, [street(0, 2)]).values()).isnan()


def test_the_operations_do_not_grow_with_the_boxes_and_one_copy_goes_to_the_host(monkeypatch):
    class Count(TorchDispatchMode):
        calls = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **(kwargs or {}))

    model, copies, calls = build(small_config()), [], []
    monkeypatch.setattr(torch.Tensor, 'cpu', lambda x: copies.append(x.shape) or x)
    for count in (2, 7):
        scenes = [street(0, count), street(1, count)]
        with Count() as counter:
            losses_of(model, scenes)
        calls.append(counter.calls)
    assert calls[0] == calls[1] and copies == [(3, 2, 8, 2), (3, 2, 8, 7)]


def test_it_learns_to_place_boxes(device):
    torch.manual_seed(0)
    cfg, steps = small_config(), 150
    cfg.model.backbone.frozen_stages = 4
    cfg.model.encoder.depth = cfg.model.encoder.predictor.encoder.depth = 1
    cfg.model.bbox_head.depth = 1
    model, scenes = build(cfg).to(device).train(), [street(3, 2, far=20)]
    weights = [p for p in model.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(weights, 1e-2, betas=(0.8, 0.9), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        sum(losses_of(model, scenes).values()).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        found = model.eval().test_step(as_batch(scenes))[0].pred_instances_3d
    true = scenes[0][1].gt_instances_3d.bboxes_3d
    assert len(found) == 2
    assert (true.overlaps(true, found.bboxes_3d).amax(1) > 0.5).all()
