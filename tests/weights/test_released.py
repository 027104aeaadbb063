import math

import pytest
import torch
from mmengine.config import Config

import pimae
from pimae import ops
from pimae.cli import main
from pimae.engine.checkpoints import read_checkpoint
from pimae.engine.transfer import use_pretrained
from pimae.structures import Paired, TokenMask
from tests.detection import build, load_config
from tests.engine.test_running import Marker
from tests.weights import released
from tests.weights.released import RELEASED

CLASS_BIAS = 'mlp_heads.sem_cls_head.layers.8.bias'
DECODER_LAYER = 'decoder.layers.0.linear1.weight'
FIRST_LAYER = 'pre_encoder.mlp_module.layer0.conv.weight'


def as_frames(model):
    points, image = released.frame(0)
    batch = dict(points=points, images=image, camera=torch.zeros(1, 3, 4), indices=[0])
    return model.data_preprocessor(batch)['frames']


def fixed_mask(count):
    hidden = released.hidden(count)
    return TokenMask(hidden.int().argsort(dim=1, stable=True), int((~hidden).sum()))


def assert_recorded(tensor, expected):
    assert released.sample(tensor).tolist() == pytest.approx(expected, abs=1e-4)


@torch.no_grad()
def test_an_imported_pimae_gives_the_released_outputs_from_rgb(released_pimae, tmp_path):
    assert main(['import', str(released_pimae), str(tmp_path / 'ours.pth')]) == 0
    loaded = pimae.load(tmp_path / 'ours.pth', device='cpu')
    assert loaded.config.test_dataloader.dataset.image_size == released.IMAGE_SIZE
    model, masks = loaded.module, Paired(fixed_mask(128), fixed_mask(15))
    scene = model.backbone.cut(as_frames(model))
    encoding = model.backbone(scene, masks)
    decoding = model.neck(encoding, scene, masks)
    tokens, statistics = encoding.tokens, model.data_preprocessor
    pixels = model.heads['image'](decoding).reshape(-1, 3)
    outputs = dict(
        point_encoder=model.backbone.points(scene.groups, masks.points),
        image_encoder=model.backbone.image(scene.patches, masks.image),
        shared_encoder=torch.cat([encoding.cls[:, None], tokens.image, tokens.points], dim=1),
        point_decoder=ops.group(decoding.features.points, masks.points.hidden_index),
        image_decoder=decoding.features.image,
        points=model.heads['points'](decoding),
        colours=(pixels * statistics.std + statistics.mean) / 255,
        cross=model.heads['cross'](decoding),
    )
    for name, expected in RELEASED['pimae'].items():
        assert_recorded(outputs[name], expected)


@pytest.mark.parametrize(('name', 'prefix'), [('sunrgbd', ''), ('masked_scannet', 'module.')])
def test_an_imported_3detr_gives_the_released_boxes(name, prefix, tmp_path):
    checkpoint = released.detector_checkpoint(name)
    checkpoint['model'] = {prefix + key: value for key, value in checkpoint['model'].items()}
    torch.save(checkpoint, tmp_path / 'theirs.pth')
    assert main(['import', str(tmp_path / 'theirs.pth'), str(tmp_path / 'ours.safetensors')]) == 0
    loaded = pimae.load(tmp_path / 'ours.safetensors', device='cpu')
    boxes, _, scores = loaded.module(dict(points=list(released.cloud(0))), mode='tensor')
    error = boxes[0, [0, 5, 11]] - torch.tensor(RELEASED[name]['boxes'])
    error[:, 6] = (error[:, 6] + math.pi) % (2 * math.pi) - math.pi
    assert error.abs().max() < 1e-4
    assert_recorded(scores, RELEASED[name]['scores'])
    assert loaded.classes[-1] == ('bathtub' if name == 'sunrgbd' else 'garbagebin')


def test_a_3detr_without_its_options_gets_those_of_the_released_scripts(tmp_path):
    torch.save(released.detector_checkpoint('masked_scannet')['model'], tmp_path / 'bare.pth')
    model = pimae.load(tmp_path / 'bare.pth').module
    assert (model.bbox_head.num_queries, model.backbone.downsample.count) == (256, 1024)


def test_the_config_follows_the_parts_that_a_pimae_has(released_weights, tmp_path):
    absent = ('decoder_', 'increase_dim_feat.', 'blocks.layers.2.')
    kept = {key: value for key, value in released_weights.items() if not key.startswith(absent)}
    torch.save(dict(base_model=kept), tmp_path / 'smaller.pth')
    model = pimae.load(tmp_path / 'smaller.pth').module
    assert model.neck.shared is None and list(model.heads) == ['points', 'image']
    assert len(model.backbone.shared.encoder.blocks) == 2


def start_from(cfg, checkpoint):
    use_pretrained(cfg, checkpoint)
    model = build(cfg)
    model.init_weights()
    return model


def test_pretrained_takes_a_released_pimae(released_pimae, released_weights):
    cfg = load_config('3detr_sunrgbd')
    cfg.model.bbox_head.decoder.depth = 1
    encoder = start_from(cfg, released_pimae).backbone.encoder
    first = released_weights['pc_branch.MAE_encoder.blocks.layers.0.self_attn.in_proj_weight']
    assert torch.equal(encoder.points.blocks[0].attention.qkv.weight, first)
    last = released_weights['blocks.layers.2.norm2.bias']
    assert torch.equal(encoder.shared.blocks[2].ffn_norm.bias, last)


def test_pretrained_takes_a_released_3detrs_encoder_or_all_of_it(released_3detr):
    loaded = pimae.load(released_3detr, device='cpu')
    cfg = Config(loaded.config.to_dict())
    encoders = (
        model.backbone.encoder for model in (start_from(cfg, released_3detr), loaded.module)
    )
    torch.testing.assert_close(*(dict(encoder.state_dict()) for encoder in encoders))
    cfg.model.init_cfg.modules = dict(backbone='backbone', bbox_head='bbox_head')
    model = start_from(cfg, released_3detr)
    torch.testing.assert_close(dict(model.state_dict()), dict(loaded.module.state_dict()))


@torch.no_grad()
def test_a_fine_tuning_config_feeds_the_image_encoder_what_it_was_trained_on(released_pimae):
    model = start_from(load_config('fewshot_cifar_fs'), released_pimae).eval()
    encoder, statistics = model.backbone.image, model.data_preprocessor
    image = ((released.frame(0)[1] - statistics.mean) / statistics.std).permute(0, 3, 1, 2)
    assert_recorded(encoder(encoder.cut(image), fixed_mask(15)), RELEASED['pimae']['image_encoder'])


def refusal(source, capsys):
    out = source.with_name('out.pth')
    assert main(['import', str(source), str(out)]) == 1
    assert not out.exists()
    (message,) = capsys.readouterr().err.splitlines()
    assert str(source) in message
    return message


@pytest.mark.parametrize(
    ('change', 'cause'),
    [
        (lambda c: c['model'].pop('decoder.norm.bias'), 'bbox_head.norm.bias is missing'),
        (lambda c: c['model'].pop('encoder.layers.0.linear1.weight'), 'has no tensor'),
        (lambda c: c['model'].update(extra=torch.ones(1)), 'extra has no place in the model'),
        (lambda c: c['model'].update({CLASS_BIAS: torch.ones(4)}), '3 classes'),
        (lambda c: c['model'].update({FIRST_LAYER: torch.ones(64, 6, 1, 1)}), '--use_color'),
        (lambda c: c['model'].update({DECODER_LAYER: torch.ones(20, 64)}), '--dec_dim'),
        (lambda c: setattr(c['args'], 'nqueries', '128'), '--nqueries'),
        (lambda c: setattr(c['args'], 'enc_activation', 'leakyrelu'), 'leakyrelu'),
        (lambda c: c.update(model={'fc.weight': torch.ones(1)}), "no 'state_dict'"),
        (lambda c: c.update(state_dict=c['model']), 'not a checkpoint of the released'),
    ],
)
def test_a_detector_that_cannot_be_reproduced_is_refused(change, cause, tmp_path, capsys):
    checkpoint = released.detector_checkpoint('sunrgbd')
    change(checkpoint)
    torch.save(checkpoint, tmp_path / 'bad.pth')
    assert cause in refusal(tmp_path / 'bad.pth', capsys)


@pytest.mark.parametrize('table', ['img_branch.pos_embed', 'img_branch.decoder_pos_embed'])
def test_another_table_of_positions_is_refused(table, released_weights, tmp_path, capsys):
    changed = {**released_weights, table: released_weights[table].flip(1)}
    torch.save(dict(base_model=changed), tmp_path / 'bad.pth')
    assert f'{table} is not the fixed' in refusal(tmp_path / 'bad.pth', capsys)


def test_nothing_in_the_options_is_run(tmp_path, capsys):
    checkpoint = released.detector_checkpoint('sunrgbd')
    checkpoint['args'].note = Marker(tmp_path / 'marker')
    torch.save(checkpoint, tmp_path / 'bad.pth')
    assert 'tensors and plain data' in refusal(tmp_path / 'bad.pth', capsys)
    assert not (tmp_path / 'marker').exists()


def test_the_source_is_never_overwritten(released_3detr):
    assert main(['import', str(released_3detr), str(released_3detr)]) == 1
    assert read_checkpoint(released_3detr)['meta']['pimae']['imported_from'] == '3DETR'
    assert b'best_val_metrics' in released_3detr.read_bytes()
