"""Whole clouds with their photographs, for completion."""

from collections.abc import Sequence
from typing import Any

from pimae.datasets.paired import PairedFrames
from pimae.registry import DATASETS


@DATASETS.register_module()
class CompletionPairs(PairedFrames):
    """``PairedFrames`` whose batches say whether their cameras are known.

    In ``test_mode`` they also hold ``wrong_images``, those of the frames half the split away.
    """

    needs_cameras = False

    def __init__(self, data_root: str, ann_file: str, test_mode: bool = False, **sampling: Any):
        super().__init__(data_root, ann_file, test_mode, **sampling)
        self.test_mode = test_mode

    def __getitem__(self, index: int) -> dict:
        """A batch of one frame."""
        return self.__getitems__([index])

    def __getitems__(self, indices: Sequence[int]) -> dict:
        batch = super().__getitems__(indices)
        batch['posed'] = [self.posed[index] for index in indices]
        if self.test_mode:
            others = [(index + len(self) // 2) % len(self) for index in indices]
            wrong = super().__getitems__(others)['images']
            batch['wrong_images'] = wrong if len(self) > 1 else wrong.flip(1, 2)  # upside down
        return batch
