import math
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import pimae
from pimae.cli import main
from pimae.engine.checkpoints import read_checkpoint
from pimae.engine.portable import encode_safetensors
from pimae.errors import UserError

PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([0.1, math.inf]) | st.text('aé"'),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text('ab') | st.integers(), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.fixture
def exported(released_3detr, tmp_path):
    path = tmp_path / 'repository' / 'model.safetensors'
    assert main(['export', str(released_3detr), str(path)]) == 0
    return path


@pytest.mark.parametrize('source', ['file', 'folder', 'hub'])
def test_load_gives_the_exported_model_back(source, exported, released_3detr, hub):
    hub['someone/3detr-v1.0', 'model.safetensors'] = str(exported)
    name = dict(file=exported, folder=str(exported.parent), hub='someone/3detr-v1.0')[source]
    original, loaded = pimae.load(released_3detr), pimae.load(name)
    assert (loaded.config, loaded.classes) == (original.config, original.classes)
    weights = dict(original.module.cpu().state_dict())
    torch.testing.assert_close(dict(loaded.module.cpu().state_dict()), weights, atol=0, rtol=0)
    torch.testing.assert_close(load_file(exported), weights, atol=0, rtol=0)


@given(PLAIN_DATA)
def test_any_config_and_tensor_layout_survives(tmp_path_factory, config):
    path, table = tmp_path_factory.getbasetemp() / 'any.safetensors', torch.arange(6).view(2, 3)
    weights = dict(table=table, tied=table, turned=table.T)
    meta = dict(pimae=dict(config=config), dataset_meta={})
    path.write_bytes(encode_safetensors(dict(state_dict=weights, meta={**meta, 'epoch': 3})))
    stored = read_checkpoint(path)
    assert stored['meta'] == meta
    torch.testing.assert_close(stored['state_dict'], weights)


def test_files_that_are_not_ours_are_refused(exported, tmp_path):
    path = tmp_path / 'bad.safetensors'
    for header, cause in [
        (None, 'holds no pimae config'),
        ({'pimae': '{'}, 'damaged'),
        ({'pimae': '[]'}, 'damaged'),
        ({'pimae': '{"pimae": {"format_version": 2}}'}, 'format version 2'),
    ]:
        save_file({'weight': torch.ones(1)}, path, header)
        with pytest.raises(UserError, match=f'bad.safetensors: .*{cause}'):
            pimae.load(path)
    path.write_bytes(exported.read_bytes()[:-1])
    with pytest.raises(UserError, match='truncated'):
        pimae.load(path)


@pytest.mark.parametrize('name', ['runs/absent', 'absent/final.pth', 'absent', Path('some/one')])
def test_a_mistyped_path_is_not_sought_on_the_hub(name, exported, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'runs').mkdir()
    hub[str(name), 'model.safetensors'] = str(exported)
    with pytest.raises(UserError, match='no such file'):
        pimae.load(name)


def test_a_failed_download_says_what_to_fetch():
    with pytest.raises(UserError, match='someone/absent/resolve/main/model.safetensors'):
        pimae.load('someone/absent')


def test_an_unknown_ending_is_refused(released_3detr, tmp_path, capsys):
    assert main(['export', str(released_3detr), str(tmp_path / 'model.bin')]) == 1
    assert '.safetensors or .onnx' in capsys.readouterr().err
