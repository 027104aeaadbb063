"""Pre-trained image models through ``transformers``, which is an optional extra."""

from typing import Any

from pimae.errors import UserError


def import_transformers(wanted: object) -> Any:
    """The library, or a ``UserError`` that names what was ``wanted`` of it."""
    try:
        import transformers
    except ImportError:
        raise UserError(f"{wanted}: needs transformers: pip install 'pimae[optional]'") from None
    return transformers


def load_from_hub(auto_class: str, name: str, **options: Any) -> Any:
    """``transformers.<auto_class>.from_pretrained`` of a repository name or a folder.

    Code that comes with a model is never run.
    """
    loader = getattr(import_transformers(name), auto_class)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition('\n')[0]
        raise UserError(
            f'{name}: neither a model folder nor a model that can be downloaded ({cause})'
        ) from error
