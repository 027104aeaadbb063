import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmcv.ops import multi_scale_deform_attn as host


@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16])
def test_the_gpu_route_runs_without_a_compiled_kernel(device, dtype):
    values = torch.arange(6.0, device=device, dtype=dtype).view(1, 6, 1, 1).requires_grad_()
    places = torch.tensor([[1 / 6, 1 / 4], [2 / 3, 3 / 4]], device=device).view(1, 1, 1, 1, 2, 2)
    weights = torch.tensor([0.25, 0.75], device=device, dtype=dtype).view(1, 1, 1, 1, 2)
    # The centre of the first cell of a 2 x 3 map, and halfway between its last two.
    sampled = host.MultiScaleDeformableAttnFunction.apply(
        values, torch.tensor([[2, 3]]), torch.tensor([0]), places, weights, 64
    )
    assert sampled.item() == pytest.approx(0.75 * 4.5, abs=1e-5)
    sampled.sum().backward()
    assert values.grad.flatten().tolist() == pytest.approx([0.25, 0, 0, 0, 0.375, 0.375], abs=1e-5)


@given(st.integers(0, 2**31), st.lists(st.tuples(*[st.integers(1, 5)] * 2), min_size=1, max_size=3))
def test_the_cpu_route_equals_mmcvs_also_off_the_map(seed, shapes):
    torch.manual_seed(seed)
    shapes = torch.tensor(shapes)
    values = torch.randn(2, shapes.prod(1).sum(), 3, 4).requires_grad_()
    places = (2 * torch.rand(2, 5, 3, len(shapes), 2, 2) - 0.5).requires_grad_()
    weights = torch.rand(places.shape[:-1]).requires_grad_()
    ours, results = host.multi_scale_deformable_attn_pytorch, []
    for function in (ours, ours.__wrapped__):
        sums = function(values, shapes, places, weights)
        results.append((sums, *torch.autograd.grad(sums.sin().sum(), (values, places, weights))))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
