"""The vertices of PLY meshes."""

from pathlib import Path

import numpy as np

from pimae.errors import UserError
from pimae.io.arrays import as_array


def read_vertices(path: Path) -> np.ndarray:
    """The (N, 6) float32 positions and colours (0 to 255) of a PLY file, in the file's order."""
    from trimesh.exchange.ply import load_ply  # Slow to import, and seldom needed.

    with path.open('rb') as file:
        try:
            mesh = load_ply(file, fix_texture=False, skip_materials=True)
        except Exception as error:  # A damaged file can raise almost anything.
            raise UserError(f'{path}: not a whole PLY file ({error})') from error
    if mesh.get('vertex_colors') is None:
        raise UserError(f'{path}: has no coloured vertices')
    positions = as_array(mesh['vertices'], (-1, 3), path)
    return np.hstack([positions, mesh['vertex_colors'][:, :3]]).astype(np.float32)
