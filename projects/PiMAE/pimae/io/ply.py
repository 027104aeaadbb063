"""PLY clouds, for viewers and labelling tools."""

import numpy as np

_AXES = ('x', 'y', 'z')
_COLORS = ('red', 'green', 'blue')


def encode_ply(points: np.ndarray) -> bytes:
    """A binary PLY file for (N, 6) points with colours from 0 to 1."""
    # Far from the origin, as in a survey, float32 would lose the millimetres.
    kind, code = ('double', '<f8') if (abs(points[:, :3]) > 1e4).any() else ('float', '<f4')
    vertices = np.empty(len(points), [('position', code, 3), ('color', 'u1', 3)])
    vertices['position'] = points[:, :3]
    vertices['color'] = np.rint(points[:, 3:].clip(0, 1) * 255)
    header = [
        'ply',
        'format binary_little_endian 1.0',
        f'element vertex {len(points)}',
        *(f'property {kind} {name}' for name in _AXES),
        *(f'property uchar {name}' for name in _COLORS),
        'end_header\n',
    ]
    return '\n'.join(header).encode() + vertices.tobytes()
