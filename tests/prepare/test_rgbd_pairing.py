from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pimae import UserError
from pimae.prepare.rgbd import names
from pimae.prepare.rgbd.pairing import pair_images
from pimae.prepare.rgbd.split import hold_out


def pair(folder, paths, color=None, depth=None):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    return pair_images(folder, list(map(Path, paths)), color, depth)


def listed(pairing):
    return [(pair.name, str(pair.color), str(pair.depth)) for pair in pairing.pairs]


@pytest.mark.parametrize(
    ('name', 'color', 'depth'),
    [
        ('frame-00{}', 'frame-00{}.color.jpg', 'frame-00{}.depth.png'),
        ('0{}', '0{}-color.png', '0{}-depth.png'),
        ('{}', '{}.png', '{}_depth.png'),
        ('00{}', 'color/00{}.png', 'depth/0000{}.png'),
        ('{}', 'RGB/{}.JPG', 'Depth/{}.PNG'),
        ('{}', 'images/img_{}.jpg', 'depth/img_{}.png'),
        ('{}', 'colorImage{}.png', 'depthImage{}.png'),
        ('{}', 'color/{}.jpg', 'aligned_depth_to_color/{}.png'),
        ('café_2_{}', 'café 2/rgb/{}.png', 'cafe\u0301 2/depth/{}.png'),
        ('a_{}', 'color/a/{}.png', 'depth/a/{}.png'),
        ('{}', '{}/color.png', '{}/depth.png'),
    ],
)
def test_layouts(tmp_path, name, color, depth):
    paths = [pattern.format(index) for pattern in (depth, color) for index in (10, 9)]
    pairing = pair(tmp_path, paths)
    expected = [tuple(text.format(i) for text in (name, color, depth)) for i in (9, 10)]
    assert listed(pairing) == expected and not pairing.faults and not pairing.unused


@pytest.mark.parametrize(
    'form', ['1305031102.{:03}304', '1305031102{:03}', '1305031102{:03}000000']
)
def test_timestamps_pair_with_their_nearest_within_20_ms(tmp_path, form):
    color = [f'rgb/{form.format(time)}.png' for time in (75, 108, 141, 300)]
    depth = [f'depth/{form.format(time)}.png' for time in (60, 94, 127, 900)]
    pairing = pair(tmp_path, color + depth)
    assert [row[1:] for row in listed(pairing)] == list(zip(color, depth, strict=True))[:3]
    assert list(map(str, pairing.unused)) == [color[3], depth[3]] and not pairing.faults


def test_a_lost_partner_is_a_fault_but_other_pictures_are_not(tmp_path):
    paths = ['1.png', '1_depth.png', '2.png', '3_depth.png', 'mask/1.png', 'overview.jpg']
    pairing = pair(tmp_path, paths)
    assert pairing.faults == [
        f'{tmp_path}/2.png: has no depth image',
        f'{tmp_path}/3_depth.png: has no colour image',
    ]
    assert list(map(str, pairing.unused)) == ['mask/1.png', 'overview.jpg']


def test_globs_settle_what_names_leave_open(tmp_path):
    paths = ['color/1.jpg', 'depth/1.png', 'aligned_depth/1.png']
    with pytest.raises(UserError, match='look like the same image.*--depth GLOB'):
        pair(tmp_path, paths)
    assert listed(pair(tmp_path, paths, depth='aligned*/*')) == [('1', *paths[::2])]
    with pytest.raises(UserError, match='matches both'):
        pair(tmp_path, paths, '*/1.*', 'depth/*')
    paths = ['left/a1.png', 'left/a2.png', 'z16/1b.png', 'z16/2b.png']
    found = listed(pair(tmp_path, paths, 'left/*', f'{tmp_path}/z16/*'))
    assert found == [('left_a1', *paths[::2]), ('left_a2', *paths[1::2])]


@given(st.lists(st.text('aK0 1._-é²٣:*', min_size=1, max_size=8), min_size=1, max_size=3))
def test_any_path_gives_a_plain_visible_file_name(parts):
    name = names.frame_name(Path(*parts[:-1], f'x{parts[-1]}.png'))
    assert name[0] != '.' and not set(name) & set('/\\:*? ')
    assert len(names.natural_order(names.key(name))) == len(names.key(name))


def test_validation_takes_whole_recordings_when_they_fit_and_else_one_run():
    assert hold_out('a' * 50 + 'b' * 38 + 'c' * 12, [True] * 100, 0.1) == range(88, 100)
    assert hold_out('a' * 50 + 'b' * 50, [True] * 100, 0.1) == range(90, 100)
    assert hold_out('a' * 100, [True] * 100, 0) == range(0)
    assert hold_out('a' * 100, [i < 20 and i % 2 == 0 for i in range(100)], 0.2) == range(16, 19)
    assert hold_out('aaaabbbccc', [c == 'x' for c in 'xxxx-x----'], 0.2) == range(4, 7)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=40), st.floats(0.001, 0.999))
def test_both_splits_get_labelled_frames(frames, fraction):
    frames.sort(key=lambda frame: frame[0])
    counted = [counts for _, counts in frames]
    held = hold_out([recording for recording, _ in frames], counted, fraction)
    if sum(counted) < 2:
        assert not held
    else:
        assert 0 < sum(counted[index] for index in held) < sum(counted)
