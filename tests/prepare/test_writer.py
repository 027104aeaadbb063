import json
import weakref

import pytest
from filelock import FileLock

from pimae import UserError
from pimae.prepare.writer import Output, Task, write_set
from tests.prepare.scene import snapshot, visible


def write(out, frames=range(4), ran=None, fail=None, recipe=None, inputs=(), **options):
    def task(index):
        def make():
            if fail and index in fail:
                raise fail[index]
            if ran is not None:
                ran.append(index)
            return Output((index, 'é'), {f'data/{index}.txt': b'%d' % index})

        return Task(f'f{index}', 'val' if index == 3 else 'train', make, inputs)

    def index(records):
        return {'index.json': json.dumps(records).encode()}

    write_set(out, list(map(task, frames)), index, recipe=recipe or {'kind': 'a'}, **options)


def test_an_interrupted_run_continues_to_the_same_set(tmp_path):
    write(tmp_path / 'whole', range(60))
    out, ran = tmp_path / 'out', []
    with pytest.raises(KeyboardInterrupt):
        write(out, range(60), fail={30: KeyboardInterrupt()})
    assert not (out / 'index.json').exists()
    with (out / '.journal.jsonl').open('ab') as journal:
        journal.write(b'{"name": "f3')
    (out / 'data/.partial-0.txt').write_text('left by a kill')
    (out / 'data/5.txt').unlink()
    write(out, range(60), ran)
    assert sorted(ran) == [5, *range(30, 60)]
    assert visible(out) == visible(tmp_path / 'whole')


def test_bad_frames_are_named_and_can_be_mended(tmp_path):
    fail = {1: UserError('1.png: cut short'), 2: PermissionError('2.png: denied')}
    with pytest.raises(UserError, match=r'(?s)3 left out.*lost.png.*f1: 1.png: cut.*f2: 2.png'):
        write(tmp_path, fail=fail, faults=['lost.png: no partner'])
    assert json.loads((tmp_path / 'index.json').read_text())['train'] == [[0, 'é']]
    assert len((tmp_path / 'bad_frames.txt').read_text().splitlines()) == 3
    ran = []
    write(tmp_path, range(5), ran)
    assert sorted(ran) == [1, 2, 4]
    assert not (tmp_path / 'bad_frames.txt').exists()


def test_a_run_in_which_every_frame_failed_does_not_claim_the_folder(tmp_path):
    with pytest.raises(UserError, match='no frame could be prepared'):
        write(tmp_path, [0], fail={0: UserError('wrong unit')})
    write(tmp_path, [0], recipe={'kind': 'b'})
    assert set(visible(tmp_path)) == {'data/0.txt', 'index.json'}


@pytest.mark.parametrize(
    ('change', 'cause'),
    [
        ({'recipe': {'kind': 'b'}}, 'its kind differs'),
        ({'frames': range(3)}, 'frame f3 has changed or gone'),
        ({'frames': range(5)}, 'no frame f4'),
        ({'inputs': [__file__]}, 'frame f0 has changed'),
    ],
)
def test_a_different_set_is_not_written_over(tmp_path, change, cause):
    write(tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match=f'different set.*{cause}'):
        write(tmp_path, **change)
    assert snapshot(tmp_path) == before


def test_caches_and_hidden_files_are_no_part_of_a_set(tmp_path):
    (tmp_path / 'cache').mkdir()
    (tmp_path / 'cache/.partial-1.npy').write_text('being written by a training run')
    (tmp_path / '.DS_Store').touch()
    ran = []
    write(tmp_path, ran=ran)
    write(tmp_path, ran=ran)
    assert sorted(ran) == [0, 1, 2, 3]
    assert (tmp_path / 'cache/.partial-1.npy').exists()


def test_refusals(tmp_path):
    source = tmp_path / 'source'
    source.mkdir()
    (source / 'notes.txt').touch()
    (tmp_path / 'link').symlink_to(source)
    for out in (source, source / 'out', tmp_path / 'link/out', tmp_path):
        with pytest.raises(UserError, match='overlaps the source'):
            write(out, source=source)
    with pytest.raises(UserError, match='holds other files'):
        write(source)
    assert list(snapshot(source)) == ['notes.txt']
    with pytest.raises(UserError, match='no frames'):
        write(tmp_path / 'out', [])
    with pytest.raises(UserError, match='share the name f1'):
        write(tmp_path / 'out', [1, 1])
    assert not (tmp_path / 'out').exists()
    with FileLock(tmp_path / 'busy/.lock'), pytest.raises(UserError, match='another `pimae'):
        write(tmp_path / 'busy')


def test_the_files_of_finished_frames_are_not_kept_in_memory(tmp_path):
    class Files(dict):
        pass

    made, alive = [], []

    def make():
        files = Files()
        made.append(weakref.ref(files))
        alive.append(sum(reference() is not None for reference in made))
        return Output(None, files)

    tasks = [Task(str(index), 'train', make) for index in range(200)]
    write_set(tmp_path, tasks, lambda records: {}, recipe={})
    assert len(alive) == 200 and max(alive) <= 9
