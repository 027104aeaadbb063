"""A study's spec: a config file that names variants, label fractions and seeds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from pimae import apis
from pimae.errors import UserError


def _distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError('has a value twice')
    return values


_Name = Annotated[str, Field(pattern=r'^[^\W_][\w+.-]{0,63}$')]  # It names a folder.
_Seed = Annotated[int, Field(ge=0, lt=2**31)]
_Fraction = Annotated[float, Field(gt=0, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra='forbid')


class Training(_Strict):
    """What ``pimae train`` is given: a config, ``--cfg-options``, ``--data`` and ``--epochs``."""

    config: str
    options: dict[str, Any] = {}
    data: str | None = None
    epochs: int | None = Field(None, gt=0)


class Pretraining(Training):
    """With a ``seed``, one pre-training serves every seed of the study."""

    seed: _Seed | None = None


class Variant(Training):
    """A fine-tuning. It is compared with ``baseline``, by default the variant ``scratch``."""

    pretrain: Pretraining | None = None
    pretrained: str | None = None
    baseline: str | None = None


class Rooms(_Strict):
    """The options of ``pimae prepare rooms``."""

    frames: int
    seed: int


class Spec(_Strict):
    """The keys of a spec, which ``docs/studies.md`` describes."""

    variants: dict[_Name, Variant] = Field(min_length=1)
    fractions: Annotated[list[_Fraction], AfterValidator(_distinct)] = Field([1.0], min_length=1)
    seeds: Annotated[list[_Seed], AfterValidator(_distinct)] = Field([0, 1, 2], min_length=1)
    data: str | Rooms | None = None
    same_steps: bool = True
    metrics: dict[str, str] = Field({'AP25': 'mAP_0.25', 'AP50': 'mAP_0.50'}, min_length=1)
    scale: float = 100

    def baseline_of(self, name: str) -> str | None:
        """The variant that ``name`` is paired with, if any."""
        baseline = self.variants[name].baseline or 'scratch'
        return baseline if baseline in self.variants and baseline != name else None


def _describe(fault: Mapping[str, Any]) -> str:
    cause = fault['msg']
    if fault['type'] == 'extra_forbidden':
        cause = 'no such key' + ' (begin a variable of your own with _)' * (len(fault['loc']) == 1)
    return f'{".".join(map(str, fault["loc"]))}: {cause}'


def read_spec(source: str | Path) -> Spec:
    """Read a spec file, or a shipped one by name. A config beside the spec is found there."""
    cfg = apis.load_config(source)
    keys = {key: value for key, value in cfg.to_dict().items() if not key.startswith('_')}
    try:
        spec = Spec.model_validate(keys)
    except ValidationError as error:
        faults = '; '.join(map(_describe, error.errors()[:3]))
        raise UserError(f'{cfg.filename}: not a valid study spec. {faults}') from None
    for name, variant in spec.variants.items():
        if variant.baseline not in (None, *spec.variants):
            raise UserError(f'{cfg.filename}: {name} has the unknown baseline {variant.baseline}')
        if variant.pretrain and variant.pretrained:
            raise UserError(f'{cfg.filename}: {name} has both pretrain and pretrained')
        for training in filter(None, (variant, variant.pretrain)):
            if (beside := Path(cfg.filename).parent / training.config).is_file():
                training.config = str(beside)
    return spec
