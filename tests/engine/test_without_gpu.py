"""What docs/gpu.md says of pre-training on a GPU, as far as it shows without one."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._inductor.utils import get_first_incompatible_cudagraph_node
from torch.utils._pytree import tree_leaves

from pimae.engine.hooks import CompileHook
from tests.pretraining.helpers import build_model, random_frames


@pytest.mark.skipif(sys.platform != 'linux' or torch.cuda.is_available(), reason='fakes a GPU')
def test_a_step_on_fake_cuda_tensors_never_waits(few_rooms, tmp_path):
    rooms = shutil.copytree(few_rooms, tmp_path / 'rooms')
    command = [sys.executable, '-m', 'tests.fake_gpu', 'pretrain_demo', rooms]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert 'pretrain_demo: 0 waits' in output


def compile_with_hook(model, backend, accumulate=1):
    wrapper = SimpleNamespace(_accumulative_counts=accumulate)
    runner = Mock(model=model, optim_wrapper=wrapper, iter=0, max_iters=1)
    with patch('torch.cuda.is_available'), patch('pimae.ops.can_compile_kernels'):
        CompileHook(min_steps=0, backend=backend).before_train(runner)


@pytest.mark.parametrize('config', ['pimae/pretrain_sunrgbd', 'pimae/pretrain_rgbd'])
def test_the_compiled_step_is_two_graphs_that_cuda_could_record(config):
    torch._dynamo.reset()
    graphs = []

    def keep(graph, inputs):
        graphs.append(graph)
        return make_boxed_func(graph)

    def backend(graph, inputs, mode):
        assert mode == 'reduce-overhead'
        return aot_autograd(fw_compiler=keep)(graph, inputs)

    shallow = dict.fromkeys(('backbone.depth', 'backbone.shared_depth', 'neck.depth'), 1)
    model = build_model(config, {f'model.{key}': n for key, n in shallow.items()}).to('meta')
    compile_with_hook(model, backend)
    for seed in range(2):
        losses = model(random_frames(seed=seed, device='meta'), [seed, seed + 2], mode='loss')
        model.parse_losses(losses)[0].backward()
    assert len(graphs) == 2  # forward and backward, neither compiled again
    for graph in graphs:
        assert get_first_incompatible_cudagraph_node(graph) is None
        values = tree_leaves([node.meta.get('val') for node in graph.graph.nodes])
        assert {x.device.type for x in values if torch.is_tensor(x)} == {'meta'}


def test_accumulated_gradients_are_not_left_in_a_cuda_graph():
    with patch('torch.compile') as compiler:
        compile_with_hook(Mock(), 'inductor', accumulate=2)
    assert compiler.call_args.kwargs['mode'] is None
