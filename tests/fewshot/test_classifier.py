import numpy as np
import pytest
import torch
from mmengine.optim import build_optim_wrapper
from PIL import Image

from pimae import apis
from pimae.engine.transfer import use_pretrained
from pimae.evaluation.episodes import Episodes
from pimae.registry import MODELS
from pimae.structures import Frames, Paired


@pytest.mark.parametrize(
    ('name', 'source'),
    [('cifar_fs', 'sunrgbd'), ('fc100', None), ('mini_imagenet', None), ('demo', 'demo')],
)
def test_each_config_takes_pretrained_weights_any_size_and_a_step(name, source, tmp_path, device):
    cfg = apis.load_config(f'pimae/fewshot_{name}')
    if source:
        backbone = apis.load_config(f'pimae/pretrain_{source}').model.backbone
        pretrained = MODELS.build(backbone).eval()
        torch.save(dict(state_dict=pretrained.state_dict(prefix='backbone.')), tmp_path / 'a.pth')
        use_pretrained(cfg, tmp_path / 'a.pth')
    model = MODELS.build(cfg.model).eval()
    if source:
        model.init_weights()
        pretrained.points = None
        for images in (torch.randn(1, 3, 32, 32), torch.randn(1, 3, 48, 80)):
            wanted = pretrained(pretrained.cut(Frames(None, images, None)), Paired(None, None)).cls
            torch.testing.assert_close(model.features(images), model.norm(wanted))

    size = cfg.train_dataloader.dataset.image_size
    assert cfg.test_dataloader.dataset.benchmark == (None if name == 'demo' else name)
    batch = dict(images=torch.randint(256, (2, size, size, 3)).byte(), labels=torch.arange(2))
    before = [parameter.clone() for parameter in model.to(device).train().parameters()]
    model.train_step(batch, build_optim_wrapper(model, cfg.optim_wrapper))
    assert not any(map(torch.equal, before, model.parameters()))


def test_training_only_flips_an_image_that_it_may_not_crop_or_recolour():
    torch.manual_seed(0)
    prepare = MODELS.build(dict(type='pimae.ImagePreprocessor', size=16, crop=1, jitter=0))
    batch = dict(images=torch.randint(256, (1, 8, 8, 3)).byte().expand(20, -1, -1, -1))
    plain, changed = prepare(batch)['images'][0], prepare(batch, training=True)['images']
    flipped = [torch.allclose(image, plain.flip(-1), atol=1e-4) for image in changed]
    kept = [torch.allclose(image, plain, atol=1e-4) for image in changed]
    assert any(flipped) and any(kept) and sum(flipped) + sum(kept) == 20


def test_training_on_base_classes_helps_with_unseen_ones(tmp_path):
    """A class is a direction of faint stripes. Their phase and the image's colour are random."""
    random, (y, x) = np.random.default_rng(0), np.indices((16, 16))
    unseen = []
    for index in range(10):
        folder = tmp_path / 'data' / ('train', 'test')[index % 2] / str(index)
        folder.mkdir(parents=True)
        along = np.sin(np.pi * index / 10) * y + np.cos(np.pi * index / 10) * x
        for number in range(20):
            stripes = 40 * np.sin(along + random.uniform(0, 2 * np.pi))[..., None]
            image = (stripes + random.uniform(60, 190, 3)).astype('u1')
            Image.fromarray(image).save(folder / f'{number}.png')
            unseen += [image.ravel() - 125.0] * (index % 2)
    cfg = apis.load_config('pimae/fewshot_demo')
    cfg.model.data_preprocessor.update(size=16, crop=0.9)
    cfg.test_evaluator.count = 50
    options = dict(data=tmp_path / 'data', work_dir=tmp_path / 'run')
    final = apis.train(cfg, epochs=20, batch_size=25, **options)
    assert torch.load(final)['state_dict']['classifier.weight'].shape == (5, 96)
    scores = apis.test(cfg, final, **options)
    pixels = torch.tensor(np.array(unseen))
    baseline = Episodes(shots=5, count=50).solve(pixels, np.repeat(range(5), 20)).mean()
    assert scores['fewshot/5way_5shot'] > baseline + 15
    assert 0 < scores['fewshot/5way_5shot_ci95'] < 5
