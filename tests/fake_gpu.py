"""Training steps on fake CUDA tensors, which have a device, a shape and a type but no values.

They catch what the CPU cannot: tensors on two devices, types that clash under CUDA's autocast,
and each place where the host would wait. It takes over torch, so it needs a process of its own:

    python -m tests.fake_gpu [PART_OF_A_CONFIG_NAME [PREPARED_ROOMS]]
"""

import ctypes
import sys
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

import torch
from mmengine.optim import build_optim_wrapper
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pimae import apis
from pimae.bench.sources import make_set
from pimae.bench.suites import DEMOS, PAPERS

aten = torch.ops.aten
_INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default


class Card(TorchDispatchMode):
    """Leaves the host's tensors real, and lists the lines that would wait for the card."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def wait(self):
        frames = (frame for frame, _ in traceback.walk_stack(None))
        names = ((frame.f_globals['__name__'], frame.f_code.co_name) for frame in frames)
        self.waits.append(next('.'.join(x) for x in names if x[0].startswith(('pimae', 'mm'))))

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        target = torch.device(kwargs.get('device') or 'meta').type
        from_card = any(isinstance(x, FakeTensor) for x in tree_leaves((args, kwargs)))
        if not from_card and target != 'cuda':
            with unset_fake_temporarily():
                return op(*args, **kwargs)
        if op is aten._local_scalar_dense.default:
            self.wait()
            return True if args[0].dtype == torch.bool else 1
        if op is aten.index.Tensor and args[1][0] is not None and args[1][0].dtype == torch.bool:
            self.wait()
            return args[0].flatten(0, args[1][0].ndim - 1)[:1].clone()
        if op is aten._to_copy.default and target == 'cpu':
            self.wait()
            with unset_fake_temporarily():
                return torch.zeros(args[0].shape, dtype=kwargs.get('dtype') or args[0].dtype)
        if op is aten._to_copy.default and not from_card and not kwargs.get('non_blocking'):
            self.wait()
        elif op in _INDEXING and any(x is not None and x.is_cpu and x.ndim for x in args[1]):
            self.wait()  # for the indices' copy
        return op(*args, **kwargs)  # An output whose shape depends on values raises here.


def backward(loss):
    """``loss.backward()``, node by node, as autograd's engine would ask the driver for streams."""
    inputs, queue = {}, [loss.grad_fn]
    while queue:
        if (node := queue.pop()) not in inputs:
            inputs[node] = [x for x, _ in node.next_functions if x is not None]
            queue += inputs[node]
    seeds = {(loss.grad_fn, 0): torch.ones_like(loss)}
    for node in reversed([*TopologicalSorter(inputs).static_order()]):
        given = [seeds.pop((node, i), None) for i in range(len(node._input_metadata))]
        if all(x is None for x in given):
            continue
        with torch.no_grad():
            found = getattr(node, 'apply', node)(*given)
        found = found if isinstance(found, tuple) else (found,)
        for edge, grad in zip(node.next_functions, found, strict=False):
            if edge[0] is not None and grad is not None:
                wanted = edge[0]._input_metadata[edge[1]]
                seeds[edge] = grad.sum_to_size(wanted.shape).to(wanted.dtype) + seeds.get(edge, 0)


class Guard(torch._C._acc.DeviceGuard):
    def type_(self):
        return torch._C._autograd.DeviceType.CUDA


def lend_device_guard(guard):
    """A CPU build of torch has no guard for CUDA, and Python can register only a private one."""
    torch._C._acc.register_python_privateuseone_device_guard(guard)
    symbol = '_ZN3c104impl26device_guard_impl_registryE'
    guards = (ctypes.c_void_p * 21).in_dll(ctypes.CDLL(torch._C.__file__), symbol)
    guards[int(guard.type_())] = guards[int(torch._C._autograd.DeviceType.PrivateUse1)]


@contextmanager
def fake_card():
    stand_ins = {
        'torch.cuda.amp.common.amp_definitely_not_available': lambda: False,
        'torch.cuda.is_bf16_supported': lambda *_: True,
        'torch.Tensor.backward': backward,
        'torch.cuda._lazy_init': lambda: None,
        'torch.cuda.device_of': nullcontext,
        'pimae.engine.optim.get_device': lambda: 'cuda',
        'pimae.ops.kernels.triton._launch': lambda *_: None,
    }
    with ExitStack() as stack:
        for name, value in stand_ins.items():
            stack.enter_context(patch(name, value))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))  # The others ask for the card's model.
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        yield stack.enter_context(Card())


def count_waits(case, data, work_dir):
    """Take one step of ``pimae train``, from the loader's batch to the update."""
    options = {**case.options, 'train_dataloader.num_workers': 0, 'log_level': 'ERROR'}
    cfg = apis.load_config(case.config, options)
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    runner = apis.build_trainer(cfg, data=data, work_dir=work_dir, batch_size=2)
    batch = next(iter(runner.train_dataloader))
    with fake_card() as card:
        model = runner.model.to('cuda').train()
        wrapper = build_optim_wrapper(model, dict(runner.cfg.optim_wrapper, precision='bfloat16'))
        card.waits.clear()
        assert model.train_step(batch, wrapper)['loss'].is_cuda
        assert wrapper.optimizer.state
    return Counter(card.waits)


if __name__ == '__main__':
    if not torch.version.cuda:
        lend_device_guard(guard := Guard())
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    name, rooms = [*sys.argv[1:], '', ''][:2]
    with TemporaryDirectory() as folder:
        sets = {'rooms': Path(rooms)} if rooms else {}
        for case in (case for case in DEMOS + PAPERS if name in case.config):
            if case.data not in sets:
                sets[case.data] = make_set(case.data, Path(mkdtemp(dir=folder)))
            waits = count_waits(case, sets[case.data], mkdtemp(dir=folder))
            print(f'{case.config}: {waits.total()} waits {dict(waits)}', flush=True)
