"""Square images with class labels, held in memory and served a batch at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset
from tqdm import tqdm

from pimae.errors import UserError
from pimae.io.class_images import read_split
from pimae.io.images import open_image
from pimae.io.threads import thread_map
from pimae.registry import DATASETS


def load_square(source: Path | np.ndarray, size: int) -> np.ndarray:
    """The central square of an image file or RGB array, as (size, size, 3) bytes."""
    if isinstance(source, np.ndarray):
        image = Image.fromarray(source)
    else:
        with open_image(source) as stored:
            if stored.mode[0] in 'IF':  # Pillow would clip these to white.
                raise UserError(f'{source}: has over 8 bits a pixel. Save it with 8')
            ImageOps.exif_transpose(stored, in_place=True)
            image = stored.convert('RGB')
    return np.asarray(ImageOps.fit(image, (size, size)))


@DATASETS.register_module()
class ClassImages(Dataset):
    """One split of the classes of a set, in any layout that ``read_split`` knows.

    Args:
        split: ``train``, ``val`` or ``test``.
        image_size: The side that images are held at.
        benchmark: ``cifar_fs``, ``fc100`` or ``mini_imagenet``, to enforce its standard split.
        metainfo: Its ``classes`` are the training classes, which no other split may have.
    """

    def __init__(
        self,
        data_root: str,
        split: str,
        image_size: int,
        benchmark: str | None = None,
        metainfo: dict | None = None,
    ):
        classes = read_split(Path(data_root), split, benchmark)
        trained = (metainfo or {}).get('classes', ())
        if split != 'train' and (seen := [name for name in classes if name in trained]):
            raise UserError(
                f'{data_root}: {len(seen)} of its {split} classes, such as {seen[0]}, are among '
                "the model's training classes. A few-shot score needs unseen ones"
            )
        counts = [len(images) for images in classes.values()]
        self.metainfo = dict(classes=list(classes), counts=counts, split=split)
        self.image_size = image_size
        self.labels = torch.from_numpy(np.repeat(np.arange(len(counts)), counts))
        self._sources = [image for images in classes.values() for image in images]
        self._names = [
            source if isinstance(source, Path) else f'image {row} of the {split} split'
            for row, source in enumerate(self._sources)
        ]
        self._images: Tensor | None = None

    @staticmethod
    def stored_classes(
        data_root: str, split: str, benchmark: str | None = None, **_: Any
    ) -> list[str]:
        """The classes of the split that these arguments describe."""
        return list(read_split(Path(data_root), split, benchmark))

    def full_init(self) -> None:
        """Decode every image. The Runner calls this before the first batch."""
        if self._images is not None:
            return
        images = np.empty((len(self), self.image_size, self.image_size, 3), np.uint8)
        loaded = thread_map(lambda source: load_square(source, self.image_size), self._sources)
        for row, image in enumerate(tqdm(loaded, 'Reading images', len(self), delay=2)):
            images[row] = image
        self._images, self._sources = torch.from_numpy(images), []

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> dict:
        """One image of what ``__getitems__`` returns."""
        return {key: values[0] for key, values in self.__getitems__([index]).items()}

    def __getitems__(self, indices: Sequence[int]) -> dict:
        """``images`` (B, S, S, 3) as RGB bytes, ``labels`` (B,), and ``names`` for messages."""
        self.full_init()
        assert self._images is not None
        rows = torch.tensor(indices)
        names = [self._names[index] for index in indices]
        return dict(
            images=self._images.index_select(0, rows), labels=self.labels[rows], names=names
        )
