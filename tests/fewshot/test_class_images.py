import csv
import json
import os
import pickle

import numpy as np
import pytest
from PIL import Image

from pimae.datasets.class_images import ClassImages, load_square
from pimae.errors import UserError
from pimae.io.class_images import read_split
from pimae.io.class_splits import BENCHMARKS

SPLITS = ('train', 'val', 'test')
CIFAR = sorted(name for names in BENCHMARKS['cifar_fs'].values() for name in names)
OWN = dict(train=['ant', 'bee'], val=['cat'], test=['dog', 'eel'])


def pixels(name):
    """An image that tells its class, and its rows, columns and channels apart."""
    return np.random.default_rng(list(name.encode())).integers(256, size=(32, 32, 3), dtype='u1')


def save(path, name):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels(name)).save(path, 'PNG')


def check(root, splits, benchmark=None, copies=1):
    for split, names in splits.items():
        dataset = ClassImages(str(root), split, 32, benchmark)
        batch = dataset.__getitems__(range(len(dataset)))
        assert batch['labels'].tolist() == np.repeat(range(len(names)), copies).tolist()
        assert np.array_equal(batch['images'], np.repeat([pixels(n) for n in names], copies, 0))


def python2_pickle(value):
    """Protocol 2 as Python 2 wrote it, with one type for text and bytes."""

    class Pickler(pickle._Pickler):
        def save_text(self, text):
            data = text if isinstance(text, bytes) else text.encode()
            self.write(pickle.BINSTRING + len(data).to_bytes(4, 'little') + data)

        dispatch = {**pickle._Pickler.dispatch, str: save_text, bytes: save_text}

    return lambda file: Pickler(file, 2).dump(value)


def test_the_standard_splits_are_the_published_ones(shared_data):
    folder = shared_data / 'fewshot-splits'
    pairs = {s: json.loads((folder / f'cifar-fs/{s}.json').read_text()) for s in SPLITS}
    for split in SPLITS:
        assert BENCHMARKS['cifar_fs'][split] == sorted(name for _, name in pairs[split])
        groups = json.loads((folder / f'fc100/{split}.json').read_text())
        names = [name for group, name in sum(pairs.values(), []) if group in groups]
        assert BENCHMARKS['fc100'][split] == sorted(names)
        tables = folder / 'mini_imagenet_split/Ravi'
        rows = list(csv.DictReader((tables / f'{split}.csv').read_text().splitlines()))
        assert BENCHMARKS['mini_imagenet'][split] == sorted({row['label'] for row in rows})
    classes = read_split(tables, 'test', 'mini_imagenet')
    assert [len(images) for images in classes.values()] == [600] * 20


def test_stock_cifar_gives_both_benchmarks(tmp_path):
    planes = np.stack([pixels(name).transpose(2, 0, 1).ravel() for name in CIFAR])
    part = dict(data=planes, fine_labels=list(range(100)))
    (tmp_path / 'cifar-100-python').mkdir()
    for name, value in dict(meta=dict(fine_label_names=CIFAR), train=part, test=part).items():
        with open(tmp_path / 'cifar-100-python' / name, 'wb') as file:
            python2_pickle(value)(file)
    check(tmp_path, BENCHMARKS['fc100'], 'fc100', copies=2)
    check(tmp_path, BENCHMARKS['cifar_fs'], copies=2)
    with pytest.raises(UserError, match='no image of 64 of the train classes of mini_imagenet'):
        read_split(tmp_path, 'train', 'mini_imagenet')
    with pytest.raises(UserError, match="among the model's training classes"):
        trained = dict(classes=BENCHMARKS['cifar_fs']['train'])
        ClassImages(str(tmp_path), 'test', 32, 'fc100', trained)


@pytest.mark.parametrize('form', ['metaoptnet', 'rfs', 'cache'])
def test_pickles(form, tmp_path):
    for split, names in OWN.items():
        images, labels = np.stack([pixels(name) for name in names]), [9, 10][: len(names)]
        rows = {name: [row] for row, name in enumerate(names)}
        phase = 'train_phase_' * (split == 'train')
        name, content = {
            'metaoptnet': (
                f'miniImageNet_category_split_{phase}{split}.pickle',
                dict(data=images, labels=labels),
            ),
            'rfs': (f'{split}.pickle', {b'data': images, b'labels': labels}),
            'cache': (f'mini-imagenet-cache-{split}.pkl', dict(image_data=images, class_dict=rows)),
        }[form]
        (tmp_path / name).write_bytes(pickle.dumps(content))
    # More images of the training classes, which must not be taken for the test split.
    (tmp_path / 'miniImageNet_category_split_train_phase_test.pickle').write_bytes(b'')
    check(tmp_path, OWN)
    with pytest.raises(UserError, match='has 2 train classes, but mini_imagenet has 64'):
        read_split(tmp_path, 'train', 'mini_imagenet')


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (os.getcwd, 'asks to run'),
        ([], 'not named arrays'),
        (dict(data=np.zeros((1, 3, 8, 8), 'u1'), labels=[0]), 'N x H x W x 3'),
        (dict(data=np.zeros((2, 8, 8, 3), 'u1'), labels=[0]), 'N x H x W x 3'),
    ],
)
def test_other_pickles_are_refused(content, cause, tmp_path):
    (tmp_path / 'train.pickle').write_bytes(pickle.dumps(content))
    with pytest.raises(UserError, match=cause):
        read_split(tmp_path, 'train')


@pytest.mark.parametrize(
    ('header', 'row'),
    [
        ('filename,label', '{0}.png,{0}'),
        ('\ufeffMy images\r\nLabel;File name\r', '"{0}"; {0}.png\r\n;'),
    ],
)
def test_tables(header, row, tmp_path):
    for split, names in OWN.items():
        text = '\n'.join([header, *map(row.format, names)])
        (tmp_path / f'{split}.csv').write_bytes(text.encode())
        for name in names:
            save(tmp_path / f'images/{name}.png', name)
    check(tmp_path, OWN)
    (tmp_path / 'val.csv').write_text('filename,label\ncat.png\n')
    with pytest.raises(UserError, match='val.csv, line 2: needs both'):
        read_split(tmp_path, 'val')


@pytest.mark.parametrize('lists', [False, True])
def test_folders_with_a_split_of_their_own(lists, tmp_path):
    (tmp_path / 'splits/mine').mkdir(parents=True)
    for split, names in OWN.items():
        if lists:
            (tmp_path / f'splits/mine/{split}.txt').write_text('\n'.join(names) + '\n\n')
        for name in names:
            save(tmp_path / ('data' if lists else split) / name / '1.PNG', name)
    check(tmp_path, OWN)


@pytest.mark.parametrize(('count', 'sizes'), [(7, [2, 0, 5]), (50, [32, 8, 10])])
def test_any_other_folders_are_pooled_and_divided_by_class(count, sizes, tmp_path):
    for index in range(count):
        for folder in (tmp_path / f'train/c{index}', tmp_path / f'test/c{index}'):
            folder.mkdir(parents=True)
            (folder / '1.png').touch()
            (folder / '._1.png').touch()
    splits = [read_split(tmp_path, split) for split in SPLITS]
    assert list(map(len, splits)) == sizes and len(set().union(*splits)) == count
    assert {len(images) for split in splits for images in split.values()} == {2}
    with pytest.raises(UserError, match='1.png: not an image'):
        ClassImages(str(tmp_path), 'test', 32).full_init()
    with pytest.raises(UserError, match='in no class folder'):
        read_split(tmp_path / 'train/c0', 'train')


def test_a_photograph_is_turned_upright_and_cut_to_its_centre(tmp_path):
    image = np.zeros((8, 24), 'u1')
    image[:, 8:12] = 255  # the left half of the centre, which a quarter turn takes to the top
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(image).save(tmp_path / 'photo.png', exif=exif)
    square = load_square(tmp_path / 'photo.png', 8)
    assert square.shape == (8, 8, 3) and square[:4].min() == 255 and square[4:].max() == 0
