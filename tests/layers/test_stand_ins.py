import copy

import pytest
import torch
from mmdet3d.models.backbones import PointNet2SASSG
from torch import nn

from pimae.errors import UserError
from pimae.layers import stand_ins
from pimae.layers.stand_ins import use_stand_ins
from pimae.models.backbones.pointnet2 import PointNet2
from tests.detection import fill_weights


def assert_alike(ours, theirs, run, inputs=(), tolerance=1e-4):
    assert type(ours) is not type(theirs)
    results = []
    for module in (ours, theirs):
        out = run(module)
        gradients = torch.autograd.grad(out.sin().sum(), [*inputs, *module.parameters()])
        results.append((out, gradients, module.state_dict()))
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    'shape', [(3, 1, 1), (3, 2, 1), (1, 1, 0), (1, 2, 0), ((2, 3), (1, 2), (0, 2)), (3, 1, 'same')]
)
def test_convolution_equals_torchs(monkeypatch, threads, layout, shape):
    monkeypatch.setattr(stand_ins, '_FEWEST_CHANNELS', 16)
    monkeypatch.setattr(stand_ins, '_PIXELS_IN_CACHE', 20)
    torch.manual_seed(0)
    theirs = nn.Conv2d(16, 32, *shape)
    x = torch.randn(2, 16, 7, 10).contiguous(memory_format=layout).requires_grad_()
    assert_alike(use_stand_ins(copy.deepcopy(theirs)), theirs, lambda layer: layer(x), [x])


@pytest.mark.parametrize('batch_first', [False, True])
@pytest.mark.parametrize('attn_mask', [None, torch.eye(5, 7).bool()])
def test_attention_equals_torchs(batch_first, attn_mask):
    torch.manual_seed(0)
    theirs = fill_weights(nn.MultiheadAttention(8, 2, batch_first=batch_first))
    inputs = [torch.randn(3, n, 8, requires_grad=True) for n in (5, 7, 7)]
    tokens = [x if batch_first else x.transpose(0, 1) for x in inputs]
    masks = dict(attn_mask=attn_mask, key_padding_mask=torch.ones(3, 7).triu(4).bool())
    ours = use_stand_ins(copy.deepcopy(theirs))
    assert_alike(ours, theirs, lambda layer: layer(*tokens, **masks)[0], inputs)


@pytest.mark.parametrize('training', [True, False])
@pytest.mark.parametrize('channels', [3, 4])
def test_pointnet_equals_mmdet3ds(training, channels):
    torch.manual_seed(0)
    sizes = dict(num_points=(32, 16), radius=(0.3, 0.6), num_samples=(8, 4), fp_channels=((8,),))
    sizes.update(in_channels=channels, sa_channels=((6, 8), (8, 8, 12)))
    theirs, ours = fill_weights(PointNet2SASSG(**sizes)), PointNet2(**sizes)
    ours.load_state_dict(theirs.state_dict())
    points = torch.rand(2, 200, channels)
    assert_alike(ours, theirs, lambda net: net.train(training)(points)['fp_features'][-1], (), 1e-3)
    assert torch.equal(ours(points)['fp_indices'][-1], theirs(points)['fp_indices'][-1])
    with pytest.raises(UserError, match='type=PointNet2SASSG'):
        PointNet2(**sizes, sa_cfg=dict(type='PointSAModule', pool_mod='avg'))
