"""Each fault is shown in a process that has not imported pimae, and then mended by importing it."""

import subprocess
import sys
from textwrap import dedent

PRELUDE = """
import sys, types
import pytest, torch

def pretend_mmcv_is_compiled(**functions):
    class Extension(types.ModuleType):
        def __getattr__(self, name):
            if name.startswith('_'):
                raise AttributeError(name)
            return functions.get(name, lambda *args, **kwargs: None)

    sys.modules['mmcv._ext'] = Extension('mmcv._ext')
"""


def run(script, *args):
    subprocess.run([sys.executable, '-c', PRELUDE + dedent(script), *map(str, args)], check=True)


def test_the_hook_is_armed_without_loading_anything():
    script = 'import sys, pimae; assert not {"torch", "numpy", "mmcv", "mmengine"} & {*sys.modules}'
    subprocess.run([sys.executable, '-c', script], check=True)


def test_import_and_checkpoint_faults(tmp_path):
    run(
        """
        import pickle
        sys.modules['mmcv._ext'] = None  # Absent, whatever this machine has.
        from mmengine.logging import MessageHub

        hub = MessageHub('log')
        hub.update_scalar('train/loss', 0.5)
        torch.save({'message_hub': hub.state_dict()}, sys.argv[1])
        with pytest.raises(pickle.UnpicklingError):
            torch.load(sys.argv[1])
        with pytest.raises(ModuleNotFoundError, match='mmcv._ext'):
            import mmcv.ops

        import pimae, mmcv.ops
        assert torch.load(sys.argv[1])['message_hub']['log_scalars']['train/loss'].mean() == 0.5
        with pytest.raises(NotImplementedError, match='operator nms .* pip install'):
            mmcv.ops.nms(torch.rand(3, 4), torch.rand(3), 0.5)
        """,
        tmp_path / 'epoch_1.pth',
    )


def test_cuda_only_wrappers_of_a_compiled_mmcv_that_was_imported_first():
    run(
        """
        pretend_mmcv_is_compiled(
            nms=lambda *args, **kwargs: torch.tensor([2]),
            get_compiling_cuda_version=lambda: '12.1',
        )
        from mmcv import ops

        points = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [5, 0, 0]]])
        boxes = torch.tensor([[[5.0, 0, -1, 2, 2, 2, 0]]])
        if not torch.cuda.is_available():
            with pytest.raises((TypeError, RuntimeError)):
                ops.furthest_point_sample(points, 2)
            with pytest.raises((AssertionError, RuntimeError)):
                ops.points_in_boxes_all(points, boxes)

        import pimae
        assert ops.furthest_point_sample(points, 2).tolist() == [[0, 2]]
        assert ops.points_in_boxes_all(points, boxes).flatten().tolist() == [0, 0, 1]
        assert ops.nms(torch.rand(3, 4), torch.rand(3), 0.5)[1].tolist() == [2]
        """
    )
