"""The vertices of PLY meshes."""

from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.arrays import as_array


def read_vertices(path: Path) -> np.ndarray:
    """The (N, 6) float32 positions and colours (0 to 255) of a PLY file, in the file's order."""
    positions, colors = read_ply(path)
    if colors is None:
        raise UserError(f'{path}: has no coloured vertices')
    return np.hstack([as_array(positions, (-1, 3), path), colors]).astype(np.float32)


def read_ply(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The (N, 3) fields ``x, y, z`` and, if it has them, ``red, green, blue``, as stored."""
    from trimesh.exchange.ply import load_ply  # Slow to import, and seldom needed.

    with path.open('rb') as file:
        try:
            mesh = load_ply(file, fix_texture=False, skip_materials=True)
        except Exception as error:  # A damaged file can raise almost anything.
            raise UserError(f'{path}: not a whole PLY file ({error})') from error
    if 'vertices' not in mesh:
        raise UserError(f'{path}: has no vertices')
    positions, colors = mesh['vertices'], mesh.get('vertex_colors')
    # The library reads a text file to its end, however many vertices the header promised.
    promised = mesh['metadata']['_ply_raw']['vertex']['length']
    if len(positions) != promised:
        raise UserError(f'{path}: not a whole PLY file ({len(positions)} of {promised} vertices)')
    return positions, None if colors is None else colors[:, :3]
