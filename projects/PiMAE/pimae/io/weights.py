"""Finding a file of weights, on disk or on the Hugging Face hub."""

import re
from pathlib import Path

from pimae.errors import UserError

_HUB_FILE = 'model.safetensors'
_FILE_ENDINGS = ('.safetensors', '.pth', '.pt', '.bin', '.ckpt', '.onnx')


def find_weights(name: str | Path, option: str = 'in place of the name') -> Path:
    """The file that ``name`` stands for.

    That is the file itself, or the ``model.safetensors`` of a folder or of a repository
    ``owner/name``, which is downloaded once. A ``Path`` is never taken for a repository.

    Args:
        option: How the user can give a file instead, said when a download fails.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        path /= _HUB_FILE
    if path.is_file():
        return path
    # A mistyped path must not be sent to the hub, where a stranger could own that name.
    local = isinstance(name, Path) or path.suffix in _FILE_ENDINGS or path.parent.is_dir()
    if local or not re.fullmatch(r'\w[\w.-]*/[\w.-]+', str(name)):
        raise UserError(f'{path}: no such file of weights')
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(str(name), _HUB_FILE))
    except Exception as error:  # The errors of its HTTP client differ between its versions.
        raise UserError(
            f'{name}: not a file, and could not be downloaded ({type(error).__name__}). Fetch '
            f'https://huggingface.co/{name}/resolve/main/{_HUB_FILE} and give its path {option}'
        ) from error
