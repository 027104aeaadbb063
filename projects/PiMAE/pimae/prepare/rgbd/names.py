"""What a file's path says: its role, its frame and its recording.

``kitchen/color/0007.jpg``, ``kitchen/depth/000007.png`` and ``kitchen/7.pose.txt`` share the key
``('kitchen', '7')``, which is their words without those that name a role.
"""

import re
import unicodedata
from pathlib import PurePath

Key = tuple[str, ...]

COLOR = {'color', 'colour', 'rgb', 'colors', 'colours'}
DEPTH = {'depth', 'depths', 'depthmap', 'depthmaps'}
POSE = {'pose', 'poses'}
GRAVITY = {'gravity'}
CAMERA = {'intrinsic', 'intrinsics', 'calib', 'calibration', 'camera', 'cam', 'k'}
_FILLER = {'image', 'images', 'img', 'imgs', 'map', 'maps', 'aligned', 'registered', 'to', 'raw'}
_FILLER |= {'info', 'params', 'parameters', 'matrix'}
_ROLES = COLOR | DEPTH | POSE | GRAVITY | CAMERA | _FILLER
_WORD = re.compile(r'[0-9]{10,}\.[0-9]+|[0-9]+|[^\W0-9_]+')
_CAMEL = re.compile(r'(?<=[a-z])(?=[A-Z][a-z])')
_TIMESTAMP = re.compile(r'([0-9]{10})((?:[0-9]{3})*)(?:\.([0-9]+))?')


def _spaced(text: str) -> str:
    return _CAMEL.sub('_', unicodedata.normalize('NFC', text))


def words(text: str) -> list[str]:
    """The words and numbers of a name, in lower case and without leading zeros."""
    return [word.casefold().lstrip('0') or '0' for word in _WORD.findall(_spaced(text))]


def key(text: str | PurePath) -> Key:
    """The words that tell a frame from the others, given a name or a path without its ending."""
    return tuple(word for word in words(str(text)) if word not in _ROLES)


def role(path: PurePath) -> str | None:
    """``'color'`` or ``'depth'``, by the last part of a path that says either."""
    for part in reversed(path.parts):
        said = set(words(part))
        if said & (DEPTH | COLOR):
            return 'depth' if said & DEPTH else 'color'
    return None


def frame_name(color: PurePath) -> str:
    """A colour image's relative path as one name, without its ending and the words for roles."""
    text = unicodedata.normalize('NFC', '_'.join(color.with_suffix('').parts))
    if key(text) != tuple(words(text)):
        text = _WORD.sub(lambda word: word[0] if key(word[0]) else '', _spaced(text))
    # Separators that a role leaves behind go, as do the characters some file systems refuse.
    return re.sub(r'[^\w.-]+|[-_.]{2,}', '_', text).strip('-_.') or 'frame'


def series(path: PurePath) -> str:
    """What the paths of one numbered stream of files have in common."""
    return re.sub(r'\d+', '#', path.as_posix().lower())


def natural_order(key: Key) -> list[tuple[float, str]]:
    """A sort key that puts frame 9 before frame 10."""
    return [(float(word) if '0' <= word[0] <= '9' else -1, word) for word in key]


def timestamp(key: Key) -> float | None:
    """The Unix time in seconds that ends a key, written in s, ms, µs or ns."""
    match = _TIMESTAMP.fullmatch(key[-1]) if key else None
    return float(f'{match[1]}.{match[2]}{match[3] or ""}') if match else None
