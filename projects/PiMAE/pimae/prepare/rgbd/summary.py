"""What ``pimae prepare rgbd`` tells its user about the frames it read."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

_LEVELLING = {'pose': 'from poses', 'gravity': 'from gravity', 'floor': 'from the floor'}
_WARNINGS = {
    'floor': 'The floor in view is over 15 degrees from the stated gravity, which must point down',
    'poses': 'Not levelled from a pose, as theirs is lost or nothing gives --world-gravity',
    'distortion': 'Lens distortion is stated but not undone',
}


def print_summary(items: list[dict], classes: Sequence[str], unused: Sequence[Path]) -> None:
    """Print depth, levelling and labels, from the info items of all good frames."""
    frames = {item['lidar_points']['lidar_path'].removesuffix('.bin'): item for item in items}
    units = {item['depth_unit'] for item in items}
    named = sorted(unit if isinstance(unit, str) else f'{unit:g} m' for unit in units)
    middle = median(item['median_depth'] for item in items)
    print(f'Depth: unit {", ".join(named)}; median {middle:.2f} m')
    if too_far := sum(item['too_far'] for item in items):
        print(f'Pixels left out beyond --max-depth: {too_far:,}')
    ways = Counter(item['levelling'] for item in items)
    if levelled := [f'{ways[way]} {words}' for way, words in _LEVELLING.items() if ways[way]]:
        print(f'Levelled: {", ".join(levelled)}')
    unlevelled = [name for name, item in frames.items() if item['levelling'] is None]
    _print_names('Not levelled, with no floor in view and no --gravity', unlevelled)
    for warning, text in _WARNINGS.items():
        _print_names(text, [name for name, item in frames.items() if warning in item['warnings']])
    if classes:
        boxes = Counter(box['bbox_label_3d'] for item in items for box in item['instances'])
        print('Boxes:', ', '.join(f'{boxes[label]} {name}' for label, name in enumerate(classes)))
        unlabelled = [name for name, item in frames.items() if not item['labelled']]
        _print_names('Without labels, so for pre-training only', unlabelled)
    _print_names('Images that belong to no frame', [path.as_posix() for path in unused])


def _print_names(text: str, names: Sequence[str], limit: int = 20) -> None:
    if names:
        rest = ', ...' if len(names) > limit else ''
        print(f'{text} ({len(names)}): {", ".join(names[:limit])}{rest}')
