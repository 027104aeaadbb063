"""Fitting a detector's config to the classes of a prepared set."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config

from pimae.datasets.indoor import read_classes
from pimae.engine.recipe import datasets


def use_classes(cfg: Config, classes: Sequence[str] | None = None) -> None:
    """Write the class names into every data set of ``cfg``, and their count into its model.

    Only a config with ``num_classes_keys``, the dotted keys that take the count, is changed.

    Args:
        classes: A trained model's classes. The default is the first data set's ``metainfo.classes``
            or, without that, the classes of its info file.
    """
    if not cfg.get('num_classes_keys'):
        return
    first = next(datasets(cfg))
    classes = classes or (first.get('metainfo') or {}).get('classes')
    classes = list(classes or read_classes(Path(first['data_root'], first['ann_file'])))
    for dataset in datasets(cfg):
        dataset['metainfo'] = {**(dataset.get('metainfo') or {}), 'classes': classes}
    cfg.merge_from_dict(dict.fromkeys(cfg.num_classes_keys, len(classes)))
