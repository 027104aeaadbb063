import json
import re

import pytest
import torch

import pimae
from pimae import bench
from pimae.bench import floor, measure, prepare, steps, suites
from pimae.cli import main
from pimae.layers.transformer import Attention


def test_rows_outlive_a_job_that_is_killed(tmp_path, capfd, monkeypatch):
    (tmp_path / 'jobs.py').write_text(
        'from pimae.bench.measure import Row\n'
        'def step():\n'
        '    print("chatter")\n'
        '    yield Row("step", 0.25, 30.0, "floor", 0.5)\n'
    )
    monkeypatch.syspath_prepend(tmp_path)
    jobs = [suites.Job(('killed',), 'os:_exit', (9,)), suites.Job(('step',), 'jobs:step')]
    monkeypatch.setattr(bench, 'JOBS', jobs)
    assert main(['bench', '--json', str(tmp_path / 'rows.json')]) == 1
    out, err = capfd.readouterr()
    assert re.search(r'step +250.000 +30 +2.00 times the floor', out) and 'chatter' not in out
    assert 'killed was not timed' in err and 'Traceback' not in err
    assert json.loads((tmp_path / 'rows.json').read_text()) == [
        dict(name='step', seconds=0.25, peak_mb=30, baseline='floor', ratio=0.5)
    ]


def test_an_unknown_suite_is_named():
    with pytest.raises(pimae.UserError, match=r'pretrian: no such suite.* pretrain,'):
        next(bench.run('pretrian'))


def test_a_row_is_set_against_its_fastest_peer(monkeypatch):
    clock = [0]
    monkeypatch.setattr(measure, 'now', lambda: clock[0])

    def taking(seconds):
        return lambda: clock.__setitem__(0, clock[0] + seconds)

    row = measure.compare('sum', taking(2), {'slow': taking(9), 'quick': taking(3)}, count=4)
    assert (row.seconds, row.baseline, row.ratio) == (0.5, 'quick', 1.5)


@pytest.mark.parametrize('dropout', [0.0, 0.1], ids=['fused', 'tiled'])
def test_the_floor_counts_attention_once(dropout):
    tokens, width = 600, 16
    layer, x = Attention(width, 4, dropout), torch.rand(1, tokens, width, requires_grad=True)
    forward = 2 * tokens * width * (4 * width + 2 * tokens)
    assert floor.count_flops(lambda: layer(x, x, x).sum().backward()) == 3 * forward


def test_a_task_is_timed_from_its_config(monkeypatch):
    monkeypatch.setattr(floor, 'matrix_rate', lambda: 1e9)
    monkeypatch.setattr(steps, '_GPU_STEPS', 3)
    case = next(case for case in suites.DEMOS if case.suite == 'fewshot')._replace(steps=3)
    training, one, batch = (row.seconds * row.ratio for row in steps.time_steps(case))
    assert one == pytest.approx(batch)
    assert 2.5 * one < training < 3.1 * one  # A backward pass has two products for each.


@pytest.mark.parametrize('given', prepare._INPUTS[:-1], ids=lambda given: given.kind)
def test_each_converter_takes_its_made_up_source(given, capsys):
    prepare._time(given, 2, prepare._call)
    assert re.search(r'Wrote .*: (1 train, 1 val|2 train)', capsys.readouterr().out)
