import json

import pytest
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData
from torch.utils._python_dispatch import TorchDispatchMode

from pimae import apis
from pimae.engine.transfer import use_pretrained
from pimae.errors import UserError
from pimae.prepare.scannet2d import prepare_scannet2d
from tests.scannet_fixtures import write_frames

WEIGHTS = dict(label=1, l1=5, giou=2)


@pytest.fixture(autouse=True)
def scope():
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope('mmdet'):
        yield


def config(name, shallow=True):
    """A shipped config with a small ResNet that needs no download."""
    cfg = apis.load_config(f'pimae/{name}')
    cfg.model.backbone.update(depth=18, weights=None, base_channels=4, frozen_stages=-1)
    cfg.model.neck.in_channels = [2 << cfg.model.backbone.num_stages]
    if shallow and name != 'detr_demo':
        cfg.model.num_queries = cfg.model.test_cfg.max_per_img = 10
        cfg.model.decoder.num_layers = 2
        cfg.model.decoder.layer_cfg.ffn_cfg.feedforward_channels = 8
        if 'stock' in name:
            cfg.model.encoder.num_layers = 1
        else:
            cfg.model.encoder.image.depth = cfg.model.encoder.shared.depth = 1
    return cfg


def sample(count, shape=(60, 80)):
    size = torch.tensor(shape[::-1])
    start = torch.rand(count, 2) * 0.6 * size
    boxes = torch.cat([start, start + (0.1 + 0.3 * torch.rand(count, 2)) * size], 1)
    return DetDataSample(
        metainfo=dict(img_shape=shape, ori_shape=shape, scale_factor=(1, 1)),
        gt_instances=InstanceData(bboxes=boxes, labels=torch.randint(3, (count,))),
    )


def batch(samples):
    images = [torch.randint(256, (3, *one.img_shape), dtype=torch.uint8) for one in samples]
    return dict(inputs=images, data_samples=samples)


@pytest.mark.parametrize('counts', [(3, 0, 7), (0, 0, 0), (14, 1, 1)])
def test_the_loss_and_its_gradient_are_mmdets(counts, device):
    ours = MODELS.build(dict(type='pimae.DETRHead', num_classes=3, embed_dims=8, weights=WEIGHTS))
    host = config('detr_stock_scannet2d').model
    stock = MODELS.build(
        dict(host.bbox_head, num_classes=3, embed_dims=8, train_cfg=host.train_cfg)
    )
    stock.load_state_dict(ours.state_dict())
    samples = [sample(n, (40 + 30 * i, 80)).to(device) for i, n in enumerate(counts)]
    states = (3 * torch.randn(4, 3, 10, 8, device=device)).requires_grad_()
    found, wanted = (head.to(device).loss(states, samples) for head in (ours, stock))
    for name, host_name in dict(label='cls', l1='bbox', giou='iou').items():
        total = sum(loss for key, loss in wanted.items() if key.endswith(host_name))
        torch.testing.assert_close(found[f'loss_{name}'], total)
    gradients = (torch.autograd.grad(sum(x.values()), states) for x in (found, wanted))
    torch.testing.assert_close(*gradients)


@pytest.fixture(scope='module')
def paper_model(tmp_path_factory):
    pretraining = MODELS.build(apis.load_config('pimae/pretrain_sunrgbd').model.backbone)
    weights = {f'backbone.{k}': v + 0.01 for k, v in pretraining.state_dict().items()}
    file = tmp_path_factory.mktemp('pretrained') / 'final.pth'
    torch.save(dict(state_dict=weights), file)
    pretraining.load_state_dict({k.removeprefix('backbone.'): v for k, v in weights.items()})
    cfg = config('detr_scannet2d', shallow=False)
    use_pretrained(cfg, file)
    model = MODELS.build(cfg.model)
    model.init_weights()
    return cfg, model.eval(), pretraining.eval()


def test_all_72_tensors_survive_initialisation_and_compute_what_they_did(paper_model):
    cfg, model, pretraining = paper_model
    assert len(model.encoder.state_dict()) == 72
    tokens = torch.randn(1, 5, 256)
    wanted = pretraining.shared.encoder(pretraining.image.encoder(tokens))
    assert torch.equal(model.encoder(tokens), wanted)

    groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
    rates = {parameter: group['lr'] for group in groups for parameter in group['params']}
    for part, rate in dict(encoder=1e-5, encoder_norm=9e-5, decoder=9e-5, backbone=9e-6).items():
        learnt = [p for p in model.get_submodule(part).parameters() if p.requires_grad]
        assert [rates[p] for p in learnt] == pytest.approx([rate] * len(learnt))


def test_the_encoder_ignores_padding_and_uses_position(paper_model):
    encode = paper_model[1].forward_encoder
    tokens, position = torch.randn(2, 1, 6, 256)
    padded = encode(tokens, torch.arange(6)[None] >= 4, position)['memory'][:, :4]
    torch.testing.assert_close(padded, encode(tokens[:, :4], None, position[:, :4])['memory'])
    assert not torch.allclose(padded, encode(tokens[:, :4], None, -position[:, :4])['memory'])


@pytest.mark.parametrize('name', ['detr_scannet2d', 'detr_demo'])
def test_operations_do_not_grow_with_the_boxes_and_one_copy_goes_to_the_host(name, monkeypatch):
    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            calls[-1].append(function.__name__.split('.')[0])
            return function(*args, **(kwargs or {}))

    model, copies, calls = MODELS.build(config(name).model), [], []
    monkeypatch.setattr(torch.Tensor, 'cpu', lambda x: copies.append(x) or x)
    for count in (2, 9):
        data = model.data_preprocessor(batch([sample(count), sample(count)]), True)
        calls.append([])
        with Record():
            model(**data, mode='loss')
    assert calls[0] == calls[1] and len(copies) == 2
    assert not {'_local_scalar_dense', 'nonzero'} & set(calls[0])


@pytest.mark.parametrize('name', ['detr_scannet2d', 'detr_demo'])
def test_a_step_in_bfloat16_reaches_every_weight_even_without_boxes(name, device):
    model = MODELS.build(config(name).model).to(device)
    data = model.data_preprocessor(batch([sample(0), sample(0)]), True)
    with torch.autocast(device.type, torch.bfloat16):
        model.parse_losses(model(**data, mode='loss'))[0].backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_the_demo_learns_one_box_per_object_in_the_pixels_of_the_original(device):
    cfg, samples = config('detr_demo'), [sample(2), sample(1)]
    model = MODELS.build(cfg.model).to(device)
    optimiser, data = build_optim_wrapper(model, cfg.optim_wrapper), batch(samples)
    # At a constant rate the last step lands anywhere, depending on the CPU's rounding.
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser.optimizer, 200)
    for _ in range(schedule.T_max):
        model.train_step(data, optimiser)
        schedule.step()
    for one in samples:
        one.set_metainfo(dict(ori_shape=(180, 160)))
    with torch.no_grad():
        results = model.eval().test_step(data)
    for result in results:
        true, found = result.gt_instances, result.pred_instances[: len(result.gt_instances)]
        iou, best = bbox_overlaps(true.bboxes * found.bboxes.new([2, 3, 2, 3]), found.bboxes).max(1)
        assert iou.min() > 0.8 and torch.equal(found.labels[best], true.labels)
        assert result.pred_instances.scores[len(true)] < found.scores[-1] / 2
    with pytest.raises(UserError, match='images of one size'):
        model.test_step(batch([sample(1), sample(1, (40, 80))]))


def test_the_demo_trains_on_rooms_from_a_demo_checkpoint_and_is_scored(few_rooms, tmp_path):
    pretraining = MODELS.build(apis.load_config('pimae/pretrain_demo').model)
    torch.save(dict(state_dict=pretraining.state_dict()), tmp_path / 'demo.pth')
    cfg, options = config('detr_demo'), dict(data=few_rooms, work_dir=tmp_path / 'run')
    final = apis.train(cfg, pretrained=str(tmp_path / 'demo.pth'), epochs=1, **options)
    assert torch.load(final)['meta']['dataset_meta']['classes'][:2] == ['bed', 'table']
    cfg.model.backbone.weights = 'absent.pth'  # A trained model needs no ImageNet weights.
    apis.test(cfg, final, **options)
    assert 0 <= json.loads((tmp_path / 'run/metrics.json').read_text())['coco/bbox_mAP_50'] < 0.5


@pytest.mark.parametrize('name', ['detr_scannet2d', 'detr_stock_scannet2d'])
def test_the_papers_configs_train_and_validate_on_converted_scannet(name, tmp_path):
    prepare_scannet2d(write_frames(tmp_path / 'raw'), tmp_path / 'set')
    cfg = config(name)
    cfg.train_dataloader.num_workers = cfg.val_dataloader.num_workers = 0
    cfg.train_dataloader.dataset.pipeline.insert(-1, dict(type='Resize', scale=(96, 96)))
    cfg.val_dataloader.dataset.pipeline[1].scale = (96, 96)
    runner = apis.build_trainer(cfg, data=tmp_path / 'set', work_dir=tmp_path / 'run', epochs=1)
    runner.train()
    assert runner.model.bbox_head.fc_cls.out_features == 19
    assert runner.message_hub.get_scalar('train/grad_norm').current() > 0
    assert 0 <= runner.message_hub.get_scalar('val/coco/bbox_mAP').current() < 0.5
