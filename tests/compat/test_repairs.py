import importlib.util
import io
import pickle
import sys
import warnings
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer

from pimae.compat.missing_extension import Extension
from pimae.ops.kernels import mmcv as mmcv_kernels


@pytest.mark.parametrize(
    ('cuda_version', 'is_cuda', 'served_by'),
    [('12.1', True, 'mmcv'), ('12.1', False, 'pimae'), ('not available', True, 'pimae')],
)
def test_gpu_tensors_go_to_a_compiled_mmcv(monkeypatch, cuda_version, is_cuda, served_by):
    compiled = SimpleNamespace(
        get_compiling_cuda_version=lambda: cuda_version, three_nn_forward=lambda _: 'mmcv'
    )
    monkeypatch.setattr(mmcv_kernels, 'extension', lambda: compiled)
    monkeypatch.setattr('pimae.compat.mmcv_operators.three_nn_forward', lambda _: 'pimae')
    assert Extension().three_nn_forward(SimpleNamespace(is_cuda=is_cuda)) == served_by


def test_a_binary_that_does_not_load_is_reported_and_passed_over(monkeypatch, tmp_path):
    (tmp_path / '_ext.so').write_text('built for another toolchain')
    monkeypatch.setattr('mmcv.__path__', [str(tmp_path)])
    monkeypatch.delitem(sys.modules, 'mmcv._ext', raising=False)
    with pytest.warns(UserWarning, match='Rebuild it for torch'):
        assert mmcv_kernels.extension.__wrapped__() is None


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return file


@pytest.mark.parametrize('core', [b'numpy.core.', b'numpy._core.'])
def test_logs_written_under_either_numpy_load(core):
    original, rewritten = saved([HistoryBuffer([1, 3], [1, 1]), np.float32(7)]), io.BytesIO()
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(rewritten, 'w') as target:
        for name in source.namelist():
            data = source.read(name).replace(b'numpy._core.', b'numpy.core.')
            target.writestr(name, data.replace(b'numpy.core.', core))
    rewritten.seek(0)
    history, scalar = torch.load(rewritten)
    assert (history.mean(), scalar) == (2, 7)


@pytest.mark.parametrize('lookup', [(HistoryBuffer, 'update'), (np.ndarray, 'mean')])
def test_a_checkpoint_cannot_reach_other_attributes(lookup):
    class Lookup:
        def __reduce__(self):
            return getattr, lookup

    with pytest.raises(pickle.UnpicklingError, match='asks for the attribute'):
        torch.load(saved(Lookup()))


def test_a_predicted_class_without_ground_truth_leaves_the_mean_finite():
    from mmdet3d.evaluation import indoor_eval
    from mmdet3d.structures import Box3DMode, DepthInstance3DBoxes

    boxes = DepthInstance3DBoxes([[0, 0, 0, 1, 1, 1, 0], [5, 0, 0, 1, 1, 1, 0]])
    truth = [{'gt_bboxes_3d': boxes[:1], 'gt_labels_3d': [0]}]
    found = [{'bboxes_3d': boxes, 'labels_3d': torch.arange(2), 'scores_3d': torch.ones(2)}]
    arguments = truth, found, [0.25], ['bed', 'sofa'], 'silent', Box3DMode.DEPTH

    spec = importlib.util.spec_from_file_location('stock', indoor_eval.__code__.co_filename)
    stock = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(stock)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')
        if np.lib.NumpyVersion(np.__version__) < '2.4.0':
            assert np.isnan(stock.indoor_eval(*arguments)['mAP_0.25'])
        warnings.simplefilter('error', DeprecationWarning)  # What numpy 2.4 turns into TypeError.
        with pytest.raises((DeprecationWarning, TypeError), match='scalar'):
            stock.indoor_eval(*arguments)
        assert indoor_eval(*arguments)['mAP_0.25'] == 1
