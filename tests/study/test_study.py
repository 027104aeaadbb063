import csv
import json
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pimae
from pimae import apis
from pimae.cli import main
from pimae.study import schedule
from pimae.study.plan import Cell, Job, label_subset, plan
from pimae.study.report import read_curve
from pimae.study.results import summarise, write_csv
from pimae.study.spec import Spec, read_spec

SCRATCH = dict(config='pimae/3detr_demo', epochs=1)
PRETRAINED = dict(SCRATCH, pretrain=dict(config='pimae/pretrain_demo', epochs=1))


def write_spec(path, **keys):
    path.write_text(''.join(f'{key} = {value!r}\n' for key, value in keys.items()))
    return str(path)


@given(st.integers(1, 3000), st.floats(1e-4, 1), st.floats(1e-4, 1), st.integers(0, 2**31 - 1))
def test_label_subsets_are_nested(frames, a, b, seed):
    small, large = (label_subset(frames, x, seed) for x in sorted([a, b]))
    assert small and set(small) <= set(large) <= set(range(frames))
    assert len(set(large)) == len(large) and abs(len(large) - max(a, b) * frames) < 1


def test_variants_share_labels_and_pretrainings(few_rooms, tmp_path):
    once = dict(PRETRAINED, pretrain=dict(PRETRAINED['pretrain'], seed=1))
    variants = dict(scratch=SCRATCH, each=PRETRAINED, once=once)
    jobs = plan(Spec(variants=variants, fractions=[0.5, 1], seeds=[0, 1]), few_rooms, tmp_path)
    assert len({job.folder for job in jobs.values()}) == 12
    pretrainings = schedule.unfinished(jobs.values())[:-12]
    assert [job.cfg.randomness.seed for job in pretrainings] == [0, 1]
    assert jobs['once', 0.5, 0].weights is jobs['each', 1, 1].weights is pretrainings[1]
    assert all('indices' not in job.cfg.train_dataloader.dataset for job in pretrainings)

    def labels(*cell):
        return jobs[cell].cfg.train_dataloader.dataset.indices

    assert labels('scratch', 0.5, 0) == labels('each', 0.5, 0) != labels('each', 0.5, 1)
    assert len(labels('each', 0.5, 0)) == 18 and len(set(labels('each', 0.5, 0))) == 9
    assert 'indices' not in jobs['each', 0.5, 0].cfg.test_dataloader.dataset
    short = plan(Spec(variants=variants, fractions=[0.5], same_steps=False), few_rooms, tmp_path)
    assert len(short['each', 0.5, 0].cfg.train_dataloader.dataset.indices) == 9


def test_a_run_is_reused_only_with_the_same_settings_and_data(few_rooms, tmp_path):
    def folder(variant, data=few_rooms):
        return plan(Spec(variants=dict(a=variant), seeds=[0]), data, tmp_path)['a', 1, 0].folder

    moved = tmp_path / 'moved'
    moved.mkdir()
    for name in ('sunrgbd_infos_train.pkl', 'sunrgbd_infos_val.pkl'):
        (moved / name).write_bytes((few_rooms / name).read_bytes())
    first = folder(PRETRAINED)
    assert folder(PRETRAINED, moved) == first
    (moved / name).write_bytes((few_rooms / 'sunrgbd_infos_train.pkl').read_bytes())
    others = [
        folder(PRETRAINED, moved),
        folder(SCRATCH),
        folder(dict(PRETRAINED, options={'optim_wrapper.optimizer.lr': 0.1})),
        folder(dict(PRETRAINED, pretrain=dict(PRETRAINED['pretrain'], epochs=2))),
    ]
    assert len({first, *others}) == 5


def test_gains_are_paired_by_seed(tmp_path):
    runs = dict(scratch={0: 0.10, 1: 0.30, 2: 0.50}, ours={0: 0.14, 2: 0.58, 3: 0.99})
    scores = {
        Cell(name, 0.1, seed): {'mAP_0.25': value, '=cmd_AP': 0}
        for name, values in runs.items()
        for seed, value in values.items()
    }
    spec = Spec(variants=dict.fromkeys(runs, SCRATCH), fractions=[0.1], seeds=[0, 1, 2, 3])
    _, scratch, ours = summarise(spec, scores)
    assert scratch[:6] == ['scratch', '10%', '3', '', '30.0 ± 20.0', '']
    assert ours[3:6] == ['scratch', f'57.0 ± {stats.tstd([14, 58, 99]):.1f}', '+6.0 ± 2.8']
    write_csv(tmp_path / 'results.csv', scores)
    lines = (tmp_path / 'results.csv').read_text().splitlines()
    assert lines[:2] == ["variant,fraction,seed,mAP_0.25,'=cmd_AP", 'scratch,0.1,0,0.1,0']


def test_each_gpu_gets_one_run(monkeypatch):
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: 2)
    monkeypatch.setattr(torch, 'get_num_threads', lambda: 8)
    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '5,3')
    assert schedule.slot_environments(None) == [
        dict(OMP_NUM_THREADS='4', CUDA_VISIBLE_DEVICES=gpu) for gpu in '53'
    ]


def test_a_failure_stops_only_what_depends_on_it(tmp_path, monkeypatch):
    good, bad = (Job(tmp_path / name, None) for name in ('good', 'bad'))
    after_good, after_bad = (Job(tmp_path / f'after-{x.folder.name}', None, x) for x in (good, bad))

    def start(job, environment):
        assert job.weights is None or job.weights.result.exists()
        job.folder.mkdir()
        (job.folder / 'output.log').write_text('a line\npimae: no memory\n')
        script = 'import sys, time; time.sleep(0.3); open(sys.argv[1], "w")'
        script = 'raise SystemExit(1)' if job is bad else script
        return subprocess.Popen([sys.executable, '-c', script, job.result])

    monkeypatch.setattr(schedule, '_start', start)
    faults = dict(schedule.run_jobs(schedule.unfinished([after_good, after_bad]), [{}] * 3))
    assert faults[good] == faults[after_good] == ''
    assert faults[bad].startswith('no memory') and 'pre-training failed' in faults[after_bad]


def test_a_study_runs_once_and_reports_what_pimae_test_would(few_rooms, tmp_path, capsys):
    spec = write_spec(tmp_path / 'mine.py', variants={'a': PRETRAINED}, fractions=[0.5], seeds=[3])
    work = tmp_path / "it's a study"
    command = ['study', spec, '--data', str(few_rooms), '--work-dir', str(work)]
    assert main(command) == 0
    (run,) = work.glob('runs/a/*')
    assert 'Loaded' in (run / 'output.log').read_text()
    stored = torch.load(run / 'final.pth')['meta']['pimae']['config']
    assert sorted(set(stored['train_dataloader']['dataset']['indices'])) == label_subset(18, 0.5, 3)
    cfg = apis.load_config('pimae/3detr_demo')
    scores = apis.test(cfg, run / 'final.pth', data=few_rooms, work_dir=tmp_path / 'test')
    (row,) = csv.DictReader((work / 'results.csv').read_text().splitlines())
    assert list(row.items())[:3] == [('variant', 'a'), ('fraction', '0.5'), ('seed', '3')]
    assert {key: float(row[key]) for key in list(row)[3:]} == pytest.approx(scores, abs=1e-3)
    assert read_curve(run, 'mAR_0.25') == pytest.approx({1: scores['mAR_0.25']}, abs=1e-3)
    assert (work / 'results.png').is_file() and (work / 'report.html').is_file()

    (run / 'metrics.json').write_text(json.dumps({'mAP_0.25': 0.875}))
    capsys.readouterr()
    assert main(command) == 0
    assert '87.5' in capsys.readouterr().out
    (run / 'metrics.json').write_text(json.dumps({'mAP_0.3': 0.875}))
    assert main(command) == 1
    assert 'The closest: mAP_0.3' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('keys', 'message'),
    [
        (dict(fraction=[0.1]), 'fraction: no such key'),
        (dict(fractions=[10]), 'fractions.0: Input should be less than or equal to 1'),
        (dict(seeds=[1, 1]), 'has a value twice'),
        (dict(variants={'../a': SCRATCH}), 'should match pattern'),
        (dict(variants={'a': dict(SCRATCH, baseline='b')}), 'unknown baseline b'),
        (dict(variants={'a': dict(config='pimae/3detr_dem')}), 'no such config'),
        (dict(variants={'a': dict(SCRATCH, pretrained='absent.pth')}), 'absent.pth'),
        (dict(variants={'a': dict(SCRATCH, data='nowhere')}), 'nowhere: no such folder'),
        (dict(variants={'a': PRETRAINED['pretrain']}, fractions=[0.5]), 'a detection data set'),
    ],
)
def test_a_mistake_is_named_before_any_training(keys, message, few_rooms, tmp_path, capsys):
    spec = write_spec(tmp_path / 'spec.py', **{'variants': {'a': SCRATCH}, **keys})
    assert main(['study', spec, '--data', str(few_rooms), '--work-dir', str(tmp_path)]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / 'runs').exists()


def test_a_config_beside_the_spec_is_found(tmp_path):
    (tmp_path / 'mine.py').write_text('')
    spec = read_spec(write_spec(tmp_path / 'spec.py', variants={'a': dict(config='mine.py')}))
    assert spec.variants['a'].config == str(tmp_path / 'mine.py')


def test_each_shipped_spec_names_shipped_configs():
    names = [name for name in pimae.list_configs() if name.startswith('studies/')]
    assert {f'studies/table{number}' for number in (1, 2, 3, 4, 5, 6, 7, 9, 10)} <= set(names)
    for name in names:
        spec = read_spec(name)
        # demo_long is one run, which the docs set beside those of demo.
        assert any(map(spec.baseline_of, spec.variants)) == (name != 'studies/demo_long'), name
        for variant in spec.variants.values():
            for training in filter(None, (variant, variant.pretrain)):
                assert training.config in pimae.list_configs(), name
