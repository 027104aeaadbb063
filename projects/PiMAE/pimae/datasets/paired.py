"""Paired clouds and images for pre-training, served a batch at a time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import BatchSampler, Dataset, get_worker_info

from pimae.datasets.frame_cache import FrameFiles, Sampling, ensure_cache, open_cache
from pimae.errors import UserError
from pimae.io.camera import camera_from_depth2img
from pimae.io.infos import read_infos
from pimae.registry import DATA_SAMPLERS, DATASETS, FUNCTIONS

_SHARE_OF_CARD = 0.25  # The rest is for the model's activations.


@DATASETS.register_module()
class PairedFrames(Dataset):
    """Every frame, labelled or not, of a set in mmdet3d's SUN RGB-D layout.

    A batch is one gather from the cache, so it needs no workers. On a GPU the cache is held on
    the card when it fits.

    Args:
        test_mode: Serve one fixed sampling of each cloud rather than a random one of several.
        **sampling: The fields of ``Sampling``.
    """

    needs_cameras = True

    def __init__(self, data_root: str, ann_file: str, test_mode: bool = False, **sampling: Any):
        root = Path(data_root)
        self.ann_file = root / ann_file
        self.sampling = Sampling(**sampling)
        if test_mode:
            self.sampling = replace(self.sampling, variants=1)
        self.metainfo: dict = {}
        items = read_infos(self.ann_file)['data_list']
        self.frames = [self._locate(root, item) for item in items]
        self.posed = [item.get('posed', True) for item in items]
        if self.needs_cameras and not all(self.posed):
            raise UserError(
                f'{self.ann_file}: {self.posed.count(False)} frames were paired without poses, '
                'and pre-training needs the true camera of each'
            )
        self._cache: Path | None = None
        self._tensors: dict[str, Tensor] = {}

    def _locate(self, root: Path, item: dict) -> FrameFiles:
        try:
            image = item['images']['CAM0']
            return FrameFiles(
                image=root / 'sunrgbd_trainval' / 'image' / image['img_path'],
                points=root / 'points' / item['lidar_points']['lidar_path'],
                camera=camera_from_depth2img(image['depth2img']),
            )
        except KeyError as error:
            raise UserError(
                f'{self.ann_file}: a frame has no {error}; pre-training needs a cloud, an image '
                'and a camera for each'
            ) from None

    def full_init(self) -> Path:
        """Find or build the cache, once. The Runner calls this before any worker starts."""
        if self._cache is None or not self._cache.is_dir():
            self._cache = ensure_cache(self.ann_file, self.frames, self.sampling)
        return self._cache

    def __len__(self) -> int:
        return len(self.frames)

    def __getstate__(self) -> dict:
        return {**self.__dict__, '_tensors': {}}  # A spawned worker maps the files itself.

    def __getitem__(self, index: int) -> dict:
        """One frame of what ``__getitems__`` returns."""
        return {key: values[0] for key, values in self.__getitems__([index]).items()}

    def __getitems__(self, indices: Sequence[int]) -> dict:
        """A batch: ``images`` (B, H, W, 3), ``points`` (B, N, 3) and ``camera`` (B, 3, 4).

        Its ``indices`` seed validation masks, and its ``names`` go into messages.
        """
        tensors = self._tensors = self._tensors or self._open()
        variants = self.sampling.variants
        frames = torch.tensor(indices)
        rows = torch.stack([frames, frames * variants + torch.randint(variants, frames.shape)])
        if tensors['images'].is_cuda:
            rows = rows.pin_memory().cuda(non_blocking=True)
        return dict(
            images=tensors['images'].index_select(0, rows[0]),
            points=tensors['points'].flatten(0, 1).index_select(0, rows[1]),
            camera=tensors['camera'].index_select(0, rows[0]),
            indices=list(indices),
            names=[self.frames[index].points for index in indices],
        )

    def _open(self) -> dict[str, Tensor]:
        arrays = open_cache(self.full_init())
        size = sum(array.nbytes for array in arrays.values())
        on_card = (
            get_worker_info() is None
            and torch.cuda.is_available()
            and size < _SHARE_OF_CARD * torch.cuda.mem_get_info()[0]
        )
        device = 'cuda' if on_card else 'cpu'
        return {key: torch.from_numpy(array).to(device) for key, array in arrays.items()}


@FUNCTIONS.register_module()
def keep_batch(batch: dict) -> dict:
    """The ``collate_fn`` of a data set that gathers whole batches itself."""
    return batch


@DATA_SAMPLERS.register_module()
class FullBatches(BatchSampler):
    """Drops an epoch's last, smaller batch, unless it is the only one."""

    def __init__(self, sampler: Any, batch_size: int):
        super().__init__(sampler, min(batch_size, len(sampler)), drop_last=True)
