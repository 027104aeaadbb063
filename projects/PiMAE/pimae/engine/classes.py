"""Fitting a config to the classes of its data set."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.registry import DATASETS

from pimae.datasets.indoor import read_classes
from pimae.engine.recipe import datasets


def use_classes(cfg: Config, classes: Sequence[str] | None = None) -> None:
    """Write the class names into every data set of ``cfg``, and their count into its model.

    Only a config with ``num_classes_keys``, the dotted keys that take the count, is changed.

    Args:
        classes: A trained model's classes. The default is the first data set's ``metainfo.classes``
            or, without that, the classes that its files name.
    """
    if not cfg.get('num_classes_keys'):
        return
    first = next(datasets(cfg))
    classes = classes or (first.get('metainfo') or {}).get('classes')
    classes = list(classes or _stored_classes(first))
    for dataset in datasets(cfg):
        dataset['metainfo'] = {**(dataset.get('metainfo') or {}), 'classes': classes}
    cfg.merge_from_dict(dict.fromkeys(cfg.num_classes_keys, len(classes)))


def _stored_classes(dataset: dict) -> list[str]:
    """A data set that has no info file names its classes through ``stored_classes``."""
    if read := getattr(DATASETS.get(dataset['type']), 'stored_classes', None):
        return read(**dataset)
    return read_classes(Path(dataset['data_root'], dataset['ann_file']))
