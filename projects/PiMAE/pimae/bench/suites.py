"""What is timed, and under which names. ``pimae --help`` reads this, so it imports nothing big."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Job(NamedTuple):
    """A call that yields rows, in a process of its own.

    Attributes:
        names: Each of them selects the job. The last is its title.
        function: As ``module:name``.
    """

    names: tuple[str, ...]
    function: str
    arguments: tuple = ()


class Case(NamedTuple):
    """A shipped config, and how it is timed.

    Attributes:
        data: The kind of set that it trains on, one of ``sources.make_set``'s.
        batch: On a CPU. A GPU takes the config's own.
        steps: On a CPU. At least 3, as the first third only warms up.
        options: Changes to the config.
    """

    suite: str
    config: str
    data: str
    batch: int
    steps: int
    options: Mapping[str, Any] = {}


_NO_DOWNLOAD = {'model.backbone.weights': None}
# DETR draws a size for each image, and a floor holds for one size.
_LOAD = dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')
_RESIZE = dict(type='Resize', scale=(640, 480), keep_ratio=False), dict(type='PackDetInputs')
_ONE_SIZE = {f'{x}_dataloader.dataset.pipeline': [*_LOAD, *_RESIZE] for x in ('train', 'test')}
_ANY_CLASSES = {f'{x}_dataloader.dataset.benchmark': None for x in ('train', 'val', 'test')}
_LAST_STAGE = {'default_hooks.stages.lengths': (0, 0, 1), 'model.camera_dropout': 0.0}
# Our encoder in the shape of ViT-Base needs neither `transformers` nor a download.
_VIT = dict(type='pimae.PiMAEImageGrid', depth=12, patch_size=16, heads=12, ffn_width=3072)
_OWN_VIT = {'model.network.image': dict(_delete_=True, width=768, **_VIT)}

DEMOS = (
    Case('pretrain', 'pimae/pretrain_demo', 'rooms', 8, 20),
    Case('detr3d', 'pimae/3detr_demo', 'rooms', 8, 10),
    Case('groupfree3d', 'pimae/groupfree3d_demo', 'rooms', 8, 10),
    Case('detr', 'pimae/detr_demo', 'rooms', 8, 6, _NO_DOWNLOAD),
    Case('monodetr', 'pimae/monodetr_demo', 'kitti', 4, 6, _NO_DOWNLOAD),
    Case('fewshot', 'pimae/fewshot_demo', 'classes', 32, 20),
    Case('obitonet', 'obitonet/demo', 'rooms', 8, 6, _LAST_STAGE),
)
PAPERS = (
    Case('pretrain', 'pimae/pretrain_sunrgbd', 'rooms', 16, 15),
    Case('detr3d', 'pimae/3detr_sunrgbd', 'rooms', 2, 6),
    Case('groupfree3d', 'pimae/groupfree3d_scannet', 'scannet', 2, 6),
    Case('detr', 'pimae/detr_scannet2d', 'rooms', 2, 9, _NO_DOWNLOAD | _ONE_SIZE),
    Case('monodetr', 'pimae/monodetr_kitti', 'kitti', 1, 9, _NO_DOWNLOAD),
    Case('fewshot', 'pimae/fewshot_cifar_fs', 'classes', 16, 10, _ANY_CLASSES),
    Case('obitonet', 'obitonet/base', 'rooms', 1, 3, _LAST_STAGE | _OWN_VIT),
)
_CONVERTERS = ('rgbd', 'rooms', 'sunrgbd', 'scannet', 'scannet2d', 'kitti', 'tanks')


def _job(function: str, *names: str, arguments: tuple = ()) -> Job:
    return Job(names, f'pimae.bench.{function}', arguments)


JOBS = (
    _job('predict:time_startup', 'predict', 'startup'),
    _job('predict:time_folders', 'predict'),
    _job('ops:time_operators', 'ops'),
    *(
        _job('steps:time_steps', 'steps', case.suite, case.config, arguments=(case,))
        for case in DEMOS + PAPERS
    ),
    *(
        _job('steps:time_training', 'batches', arguments=(PAPERS[0], batch, steps))
        for batch, steps in ((1, 20), (64, 3))
    ),
    _job('heads:time_detr_loss', 'detr', 'heads'),
    _job('heads:time_groupfree3d_head', 'groupfree3d', 'heads'),
    *(_job('commands:time_commands', 'commands', arguments=(case,)) for case in DEMOS),
    *(_job('prepare:time_converter', 'prepare', kind, arguments=(kind,)) for kind in _CONVERTERS),
    _job('evaluation:time_metrics', 'evaluation'),
)
