"""The one self-contained HTML page. Everything put on it is escaped, so names stay text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
from jinja2 import Environment
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from pimae.io.atomic import write_bytes


@dataclass(frozen=True)
class Picture:
    """A captioned image, held as a ``data:`` address."""

    caption: str
    source: str

    @classmethod
    def of_pixels(cls, caption: str, rgb: np.ndarray, format: str = 'png') -> 'Picture':
        """From (H, W, 3) bytes. ``jpeg`` suits a page of many photographs."""
        content = base64.b64encode(encode_image(rgb, format)).decode()
        return cls(caption, f'data:image/{format};base64,{content}')

    @classmethod
    def of_figure(cls, caption: str, figure: Figure) -> 'Picture':
        return cls.of_pixels(caption, figure_pixels(figure))


@dataclass(frozen=True)
class Section:
    """A heading, then whichever it has of a paragraph, a table, pictures and a viewer.

    Attributes:
        table: Rows of cells, the first row being the header.
        columns: Pictures in each row of the grid.
        viewer: A document from ``rotatable_cloud``. It runs in a sandbox, apart from the page.
    """

    title: str
    text: str = ''
    table: Sequence[Sequence[object]] = ()
    pictures: Sequence[Picture] = ()
    columns: int = 3
    viewer: str = ''


def write_page(path: str | Path, title: str, sections: Sequence[Section]) -> None:
    """Write a page that needs no other file and no network."""
    source = files('pimae.visualization').joinpath('page.html').read_text(encoding='utf-8')
    page = Environment(autoescape=True).from_string(source).render(title=title, sections=sections)
    write_bytes(path, page.encode(errors='replace'))  # file names need not be valid Unicode


def encode_image(rgb: np.ndarray, format: str) -> bytes:
    """The ``png`` or ``jpeg`` file of (H, W, 3) bytes."""
    buffer = BytesIO()
    Image.fromarray(rgb).save(buffer, format, quality=88, compress_level=3)
    return buffer.getvalue()


def figure_pixels(figure: Figure) -> np.ndarray:
    """A figure as (H, W, 3) bytes."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
