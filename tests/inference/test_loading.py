import subprocess
import sys

import pytest
import torch

import pimae
from pimae import apis
from pimae.errors import UserError
from pimae.inference.building import vetted
from pimae.inference.detection import _test_steps


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """A file that appears if any of our planted modules is imported, or their text is run."""
    path = tmp_path / 'ran'
    code = f'open({str(path)!r}, "w").close()\n'
    (tmp_path / 'planted').mkdir()
    for name in ('planted/__init__.py', 'planted/registry.py', 'Resize.py', 'config.py'):
        (tmp_path / name).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield path
    assert not path.exists()


def rewritten(path, change):
    stored = torch.load(path)
    change(stored['meta']['pimae']['config'], stored['meta'])
    torch.save(stored, 'changed.pth')
    return 'changed.pth'


@pytest.mark.parametrize(
    ('part', 'message'),
    [
        (dict(type='planted'), 'names the type'),
        (dict(type='planted.Thing'), 'names the type'),
        (dict(type='mmdet.planted.Thing'), 'names the type'),
        (dict(type='pimae.Absent'), 'not in the'),
        (dict(type='pimae.load', source='config.py'), 'not in the'),
        (dict(type='Resize'), 'not in the'),  # allowed, but no model: mmengine would import it
        (dict(type=torch.Size), 'names the type'),
        (dict(type='pimae.ComplementMasking', _scope_='planted'), 'names the scope'),
        (
            dict(type='mmdet.KnowledgeDistillationSingleStageDetector', teacher_config='config.py'),
            'names the type',
        ),
    ],
)
def test_only_known_types_are_built(checkpoint, marker, part, message):
    path = rewritten(checkpoint('pretrain'), lambda cfg, _: cfg['model'].update(masking=part))
    with pytest.raises(UserError, match=f'changed.pth: .*{message}'):
        pimae.load(path)


def test_a_scope_is_not_imported(checkpoint, marker):
    path = rewritten(checkpoint('pretrain'), lambda cfg, _: cfg.update(default_scope='planted'))
    with pytest.raises(UserError, match='names the scope'):
        pimae.load(path)


def test_a_pipeline_step_that_evaluates_text_is_refused(checkpoint, marker):
    step = dict(type='LoadAnnotations3D', seg_3d_dtype=f'open({str(marker)!r}, "w")')

    def change(cfg, _):
        cfg['test_dataloader']['dataset']['pipeline'].insert(1, step)

    with pytest.raises(UserError, match='names the type'):
        pimae.load(rewritten(checkpoint('3detr'), change))


def test_config_text_imports_and_initial_weights_are_left_alone(checkpoint, marker, monkeypatch):
    def change(cfg, meta):
        meta['cfg'] = meta['config'] = f'open({str(marker)!r}, "w")'
        cfg.update(custom_imports=dict(imports=['planted']), _base_=['config.py'])
        absent = dict(type='Pretrained', checkpoint='absent.pth')
        cfg['model']['backbone'].update(weights='absent.pth', init_cfg=absent)

    path = rewritten(checkpoint('detr'), change)
    state = torch.get_rng_state()
    loaded = pimae.load(path, 'cpu')
    assert torch.equal(state, torch.get_rng_state()) and not loaded.module.training
    for name, tensor in torch.load(path)['state_dict'].items():
        assert torch.equal(loaded.module.state_dict()[name], tensor)


def test_a_hub_encoder_is_built_without_its_name():
    config = vetted(apis.load_config('obitonet/vitmae').model)
    assert config.network.image.name is None


def test_every_shipped_model_and_pipeline_may_be_built():
    for name in pimae.list_configs():
        if 'ablations' not in name and not name.startswith('studies/'):
            cfg = apis.load_config(name)
            assert vetted(cfg.model).type == cfg.model.type
            vetted([*_test_steps(cfg.test_dataloader.dataset.get('pipeline', ()))][1:])


def test_other_files_and_devices_are_refused_with_the_cause(checkpoint, marker):
    with pytest.raises(UserError, match='holds no config'):
        pimae.load(rewritten(checkpoint('pretrain'), lambda cfg, meta: meta.clear()))
    with pytest.raises(UserError, match='cannot be built.*unheard_of'):
        pimae.load(rewritten(checkpoint('pretrain'), lambda c, _: c['model'].update(unheard_of=1)))
    with pytest.raises(UserError, match='class names'):
        pimae.load(rewritten(checkpoint('3detr'), lambda cfg, meta: meta.pop('dataset_meta')))
    with pytest.raises(UserError, match='--device abacus'):
        pimae.load(checkpoint('pretrain'), 'abacus')


def test_load_and_the_commands_help_import_nothing_heavy():
    code = (
        'import sys, contextlib, pimae.cli; pimae.load\n'
        'with contextlib.suppress(SystemExit): pimae.cli.main(["predict", "--help"])\n'
        'assert not {"torch", "numpy", "mmengine"} & set(sys.modules)'
    )
    subprocess.run([sys.executable, '-c', code], check=True, capture_output=True)
