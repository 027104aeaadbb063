"""Moving weights in and out: what ``pimae import`` and ``pimae export`` do."""

from importlib.util import find_spec
from pathlib import Path

import torch

from pimae.engine.checkpoints import read_checkpoint
from pimae.engine.portable import encode_safetensors
from pimae.errors import UserError
from pimae.inference.building import build_model
from pimae.io.atomic import atomic_path, write_bytes


def import_checkpoint(source: str | Path, out: str | Path) -> str:
    """Write a released PiMAE or 3DETR checkpoint as ours, and return which of the two it was."""
    out = _check_output(source, out, ('.pth', '.safetensors'))
    checkpoint = read_checkpoint(source)
    kind = checkpoint.get('meta', {}).get('pimae', {}).get('imported_from')
    if kind is None:
        raise UserError(f'{source}: not a checkpoint of the released PiMAE or 3DETR code')
    build_model(checkpoint, source)  # Every tensor must have its place.
    if out.suffix == '.safetensors':
        write_bytes(out, encode_safetensors(checkpoint))
    else:
        with atomic_path(out) as temporary, temporary.open('wb') as file:
            torch.save(checkpoint, file)
    return kind


def export_checkpoint(source: str | Path, out: str | Path) -> None:
    """Write ``.safetensors`` or ``.onnx``, by the ending of ``out``."""
    out = _check_output(source, out, ('.safetensors', '.onnx'))
    if out.suffix == '.onnx' and find_spec('onnxscript') is None:
        raise UserError(f"{out}: ONNX needs more packages: pip install 'pimae[optional]'")
    checkpoint = read_checkpoint(source)
    config, model = build_model(checkpoint, source)
    if out.suffix == '.safetensors':
        write_bytes(out, encode_safetensors(checkpoint))
    else:
        from pimae.export.graphs import encode_onnx

        classes = checkpoint['meta'].get('dataset_meta', {}).get('classes')
        write_bytes(out, encode_onnx(model, config, classes, source))


def _check_output(source: str | Path, out: str | Path, endings: tuple[str, ...]) -> Path:
    out = Path(out)
    if out.suffix not in endings or out.is_dir():
        raise UserError(f'{out}: the output must be a file ending in {" or ".join(endings)}')
    if out.exists() and Path(source).exists() and out.samefile(source):
        raise UserError(f'{out}: is the source itself. Name another file')
    return out
