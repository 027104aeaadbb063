"""The one self-contained HTML page. Everything put on it is escaped, so names stay text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
from jinja2 import Environment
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
        buffer = BytesIO()
        Image.fromarray(rgb).save(buffer, format)
        return cls(caption, _data_address(buffer, format))

    @classmethod
    def of_figure(cls, caption: str, figure: Figure) -> 'Picture':
        buffer = BytesIO()
        figure.savefig(buffer, format='png')
        return cls(caption, _data_address(buffer, 'png'))


@dataclass(frozen=True)
class Section:
    """A heading, then whichever it has of a paragraph, a table and a grid of pictures.

    Attributes:
        table: Rows of cells, the first row being the header.
        columns: Pictures in each row of the grid.
    """

    title: str
    text: str = ''
    table: Sequence[Sequence[object]] = ()
    pictures: Sequence[Picture] = ()
    columns: int = 3


def write_page(path: str | Path, title: str, sections: Sequence[Section]) -> None:
    """Write a page that needs no other file and no network."""
    source = files('pimae.visualization').joinpath('page.html').read_text(encoding='utf-8')
    page = Environment(autoescape=True).from_string(source).render(title=title, sections=sections)
    write_bytes(path, page.encode(errors='replace'))  # file names need not be valid Unicode


def _data_address(buffer: BytesIO, format: str) -> str:
    return f'data:image/{format};base64,{base64.b64encode(buffer.getvalue()).decode()}'
