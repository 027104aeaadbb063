"""Choosing validation frames. Neighbouring video frames are near copies, so they stay together."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import accumulate


def hold_out(recordings: Sequence[Hashable], counted: Sequence[bool], fraction: float) -> range:
    """The indices of the validation frames.

    These are the last whole recordings if they come within a factor of two of the fraction, and
    otherwise one run of frames.

    Args:
        recordings: Each frame's recording; the frames of one recording are adjacent.
        counted: Whether each frame counts towards the fraction.
        fraction: From 0 to below 1.
    """
    indices = [index for index, counts in enumerate(counted) if counts]
    if fraction == 0 or len(indices) < 2:
        return range(0)
    wanted = min(max(round(fraction * len(indices)), 1), len(indices) - 1)
    sizes = list(Counter(recordings[index] for index in indices).values())
    tails = [size for size in accumulate(sizes[:0:-1]) if wanted / 2 <= size <= wanted * 2]
    if not tails:
        return range(indices[-wanted], indices[-1] + 1)
    size = min(tails, key=lambda size: abs(size - wanted))
    first, last = recordings[indices[-size]], recordings[indices[-1]]
    return range(recordings.index(first), len(recordings) - recordings[::-1].index(last))
