import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from pimae.layers.dropout import dropout
from pimae.layers.pooling import linear_max
from pimae.layers.tokenizers import cut_patches
from pimae.layers.transformer import Attention, TransformerBlock

TORCH_NAMES = {
    'cross_attention.qkv.': 'multihead_attn.in_proj_',
    'cross_attention.proj': 'multihead_attn.out_proj',
    'attention.qkv.': 'self_attn.in_proj_',
    'attention.proj': 'self_attn.out_proj',
    'attention_norm': 'norm1',
    'cross_norm': 'norm2',
    'ffn_norm': 'norm3',
    'ffn.fc': 'linear',
}


@pytest.mark.parametrize('pre_norm', [True, False])
def test_the_block_equals_torchs_decoder_layer(pre_norm):
    torch.manual_seed(0)
    ours = TransformerBlock(16, 4, 24, 'relu', pre_norm=pre_norm, cross_attention=True)
    theirs = nn.TransformerDecoderLayer(16, 4, 24, 0, batch_first=True, norm_first=pre_norm)
    state = {}
    for name, value in ours.state_dict().items():
        old = next(old for old in TORCH_NAMES if name.startswith(old))
        state[name.replace(old, TORCH_NAMES[old])] = value.normal_(std=0.3)
    theirs.load_state_dict(state)
    x, memory = torch.randn(2, 5, 16), torch.randn(2, 7, 16)
    mask, memory_mask = torch.ones(5, 5).triu(1).bool(), torch.eye(5, 7).bool()
    torch.testing.assert_close(
        ours(x, mask=mask, memory=memory, memory_mask=memory_mask),
        theirs(x, memory, mask, memory_mask),
    )


def test_attention_with_dropout_is_noisy_but_unbiased():
    torch.manual_seed(0)
    attention, x = Attention(8, 2, dropout=0.3), torch.randn(1, 6, 8)
    many, mask = x.expand(4000, -1, -1), torch.eye(6).bool()
    noisy = attention(many, many, many, mask)
    assert noisy.std(0).min() > 0.01
    exact = attention.eval()(x, x, x, mask)[0]
    torch.testing.assert_close(noisy.mean(0), exact, atol=0.02, rtol=0)


@pytest.mark.parametrize('rate', [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently(rate):
    torch.manual_seed(0)
    out = dropout(torch.ones(100_001, 4), rate, training=True)
    assert (out == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.006)
    assert out.max() == pytest.approx(1 / (1 - rate), rel=1e-3)
    assert (out.T.corrcoef() - torch.eye(4)).abs().max() < 0.015


@given(*[st.integers(1, 9)] * 4)
def test_linear_max_has_the_dense_value_and_gradients(groups, size, hidden, channels):
    torch.manual_seed(0)
    x = torch.randn(groups, size, hidden, requires_grad=True)
    weight, seed = torch.randn(channels, hidden, requires_grad=True), torch.randn(groups, channels)
    ours, dense = linear_max(x, weight), (x @ weight.T).amax(1)
    torch.testing.assert_close(ours, dense)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, weight), seed) for y in (ours, dense)))


def test_patches_tile_the_image():
    images = torch.randn(2, 3, 8, 12)
    patches = cut_patches(images, 4)
    assert torch.equal(patches.pixels[1, 4], images[1, :, 4:, 4:8].permute(1, 2, 0).flatten())
    assert torch.equal(patches.to_images(), images)
