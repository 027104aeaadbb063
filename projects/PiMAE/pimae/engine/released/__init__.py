"""Checkpoints of the released PiMAE and 3DETR code, in our layout."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from pimae.engine.released.pretraining import convert_pimae
from pimae.engine.released.threedetr import convert_3detr
from pimae.errors import UserError

# For each code base: where its file keeps the weights, and a module that only its model has.
_KINDS = {
    'PiMAE': ('base_model', 'pc_branch.', convert_pimae),
    '3DETR': ('model', 'pre_encoder.', convert_3detr),
}


def convert_released(stored: dict, path: str | Path) -> dict | None:
    """``stored`` as one of our checkpoints, or ``None`` if neither code base wrote it.

    A tensor that has no place in our model keeps its name, so that loading it is refused.
    """
    for kind, (wrapper, module, convert) in _KINDS.items():
        tensors = stored.get(wrapper, stored)
        if not isinstance(tensors, Mapping):
            continue
        weights = {
            str(key).removeprefix('module.'): value.detach()
            for key, value in tensors.items()
            if isinstance(value, Tensor)
        }
        if not any(key.startswith(module) for key in weights):
            continue
        fault = f'{path}: cannot be imported as a released {kind} checkpoint'
        try:
            weights, cfg, classes = convert(weights, getattr(stored.get('args'), '__dict__', {}))
        except KeyError as error:
            raise UserError(f'{fault}: it has no tensor {error}') from error
        except (UserError, IndexError, RuntimeError, ValueError) as error:  # or a wrong shape
            raise UserError(f'{fault}: {error}') from error
        meta = dict(
            pimae=dict(config=cfg.to_dict(), imported_from=kind),
            dataset_meta=dict(classes=list(classes)) if classes else {},
        )
        return dict(state_dict=weights, meta=meta)
    return None
