"""Colour and depth images. The format comes from a file's content, not from its ending."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from pimae.errors import UserError

MAX_PIXELS = 25_000_000
IMAGE_ENDINGS = ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.ppm', '.pgm', '.webp')
_FORMATS = ('JPEG', 'PNG', 'BMP', 'TIFF', 'PPM', 'WEBP')
_SUNRGBD_RANGE = 8.0


class EncodedImage(NamedTuple):
    """The content of an image file, its ending (``.jpg``) and its size in pixels."""

    content: bytes
    ending: str
    height: int
    width: int


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """Open an image without decoding it. A fault, also inside the block, names the file."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                size = f'{image.width}x{image.height}'
                raise UserError(f'{path}: {size} pixels, over the limit of {MAX_PIXELS:,}')
            yield image
    except UserError:
        raise
    except UnidentifiedImageError:
        raise UserError(f'{path}: not an image in a known format ({", ".join(_FORMATS)})') from None
    except (OSError, SyntaxError, ValueError, TypeError, Image.DecompressionBombError) as error:
        raise UserError(f'{path}: cannot be read as an image ({error})') from error


def read_color(path: str | Path, upright: bool = False) -> np.ndarray:
    """The (H, W, 3) uint8 RGB pixels as they are stored or, if ``upright``, as EXIF turns them."""
    with open_image(path) as image:
        if image.mode[0] in 'IF':
            raise UserError(f'{path}: one channel of over 8 bits, so depth rather than colour')
        if upright:
            ImageOps.exif_transpose(image, in_place=True)
        return np.array(image if image.mode == 'RGB' else image.convert('RGB'))


def read_depth(path: str | Path, unit: float | str) -> np.ndarray:
    """The (H, W) float32 depth in metres, 0 where it is missing.

    Args:
        path: A one-channel image of 16-bit integers or of floats.
        unit: Metres per step, or ``'sunrgbd'`` for that set's bit-rotated millimetres.
    """
    with open_image(path) as image:
        if image.mode[0] not in 'IF':
            raise UserError(
                f'{path}: an 8-bit or colour image (mode {image.mode}) cannot hold depth. '
                "Save the sensor's one-channel 16-bit values, not a preview"
            )
        steps = np.asarray(image)
    return depth_in_metres(steps, unit, path)


def depth_in_metres(steps: np.ndarray, unit: float | str, where: object) -> np.ndarray:
    """As ``read_depth``, for the (H, W) values of an image that ``where`` names."""
    if unit == 'sunrgbd':
        if steps.dtype.kind == 'f':
            raise UserError(f"{where}: holds floats, but SUN RGB-D's depth is 16-bit integers")
        steps = steps.astype(np.uint16)
        millimetres = (steps >> 3) | (steps << 13)
        # The toolbox keeps farther points, at its largest range.
        return np.minimum(millimetres / np.float32(1000), np.float32(_SUNRGBD_RANGE))
    with np.errstate(over='ignore', invalid='ignore'):
        metres = steps.astype(np.float32) * np.float32(unit)
        return np.where((metres > 0) & np.isfinite(metres) & (steps != 65535), metres, 0)


def encode_color(color: np.ndarray, original: Path | None = None) -> EncodedImage:
    """An image file for (H, W, 3) uint8 RGB pixels.

    Args:
        color: The pixels.
        original: The file they were read from. A plain JPEG or PNG is kept byte for byte; any
            other becomes a PNG, without loss. Pixels that have no file become a JPEG.
    """
    height, width = color.shape[:2]
    buffer = BytesIO()
    if original is None:
        Image.fromarray(color).save(buffer, 'JPEG', quality=95, subsampling=0)
        return EncodedImage(buffer.getvalue(), '.jpg', height, width)
    with open_image(original) as image:
        ending = {'JPEG': '.jpg', 'PNG': '.png'}.get(image.format or '')
        # OpenCV, and so mmdet3d, would turn a file that has an orientation away from its camera.
        if ending and image.mode == 'RGB' and orientation(image) == 1:
            return EncodedImage(original.read_bytes(), ending, height, width)
    Image.fromarray(color).save(buffer, 'PNG', compress_level=1)
    return EncodedImage(buffer.getvalue(), '.png', height, width)


def orientation(image: Image.Image) -> int:
    """The EXIF orientation in an open image's header; 1 means as stored."""
    # PNG's own method decodes the whole image in search of a trailing chunk.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation) or 1
