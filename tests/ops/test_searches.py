import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from pimae import ops
from tests import reference
from tests.ops.clouds import KINDS, make_clouds, queries_near

seeds = st.integers(0, 999)
sizes = st.sampled_from([1, 2, 31, 63, 64, 65, 129, 700, 2048, 2500])
clouds = st.builds(make_clouds, st.sampled_from(KINDS), sizes, seeds)
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(params=['best', 'torch'])
def family(request, device, serve_with):
    """The family under test. A compiled mmcv has its own rounding and its own way with ties."""
    if request.param == 'torch':
        serve_with('torch')
    elif device.type == 'cuda':
        pytest.importorskip('triton')
        serve_with('triton')
    return request.param


@with_fixtures
@given(points=clouds, count=st.integers(1, 150))
def test_sampling_is_exact(device, family, points, count):
    expected = [reference.farthest_point_sample(cloud, count) for cloud in points.numpy()]
    assert ops.farthest_point_sample(points.to(device), count).tolist() == expected


@pytest.mark.parametrize('kind', ['uniform', 'lattice', 'outlier'])
def test_sampling_is_exact_on_a_whole_scan(device, family, kind):
    points = make_clouds(kind, 20_000, batch=1)
    expected = reference.farthest_point_sample(points[0].numpy(), 512)
    assert ops.farthest_point_sample(points.to(device), 512)[0].tolist() == expected


@with_fixtures
@given(points=clouds, k=st.sampled_from([1, 1, 3, 32, 130]), count=st.sampled_from([1, 32, 70]))
def test_knn_is_exact(device, family, points, k, count):
    k, queries = min(k, points.shape[1]), queries_near(points, count)
    expected = torch.tensor(
        [reference.knn(queries[i].numpy(), points[i].numpy(), k) for i in (0, 1)]
    )
    found = ops.knn(queries.to(device), points.to(device), k)
    table = (queries[:, :, None] - points[:, None]).square().sum(-1)
    assert_close(found.squared_distances.cpu(), table.gather(2, expected))
    assert found.indices.sort().values.diff().all()
    if family != 'torch':  # `topk` leaves the order of ties open.
        assert torch.equal(found.indices.cpu(), expected)


@pytest.mark.parametrize('kind', ['uniform', 'lattice', 'outlier'])
def test_searches_are_exact_in_a_large_cloud(device, kind):
    points = make_clouds(kind, 70_000, batch=1)
    queries = queries_near(points, 2000)
    arrays = queries[0, ::251].numpy(), points[0].numpy()
    queries, points = queries.to(device), points.to(device)
    expected = torch.tensor(reference.knn(*arrays, 40))
    for k in (1, 4, 40):
        assert torch.equal(ops.knn(queries, points, k).indices[0, ::251].cpu(), expected[:, :k])
    found = ops.ball_query(queries, points, 0.3, 16)[0, ::251]
    assert found.tolist() == reference.ball_query(*arrays, 0.3, 16, 0)


@with_fixtures
@given(
    points=clouds,
    k=st.sampled_from([1, 16, 64, 200]),
    radius=st.sampled_from([0.05, 0.25, 0.5, 9]),
    hollow=st.sampled_from([0, 0.5]),
)
def test_ball_query_is_exact(device, family, points, k, radius, hollow):
    centres, options = queries_near(points, 20), (radius, k, hollow * radius)
    expected = [
        reference.ball_query(centres[i].numpy(), points[i].numpy(), *options) for i in (0, 1)
    ]
    assert ops.ball_query(centres.to(device), points.to(device), *options).tolist() == expected


@with_fixtures
@given(size=st.integers(1, 40), other=st.integers(1, 40), seed=seeds)
def test_chamfer_has_the_values_and_gradients_of_a_full_table(device, family, size, other, seed):
    a = make_clouds('uniform', size, seed).to(device).requires_grad_()
    b = make_clouds('uniform', other, seed + 1).to(device).requires_grad_()
    table = (a[:, :, None] - b[:, None]).square().sum(-1)
    found, expected = ops.chamfer(a, b), (table.amin(2), table.amin(1))
    assert_close(tuple(found), expected)
    assert_close(tuple(ops.chamfer(a.detach(), b.detach())), expected)
    weights = [torch.rand_like(distances) for distances in expected]
    assert_close(*(torch.autograd.grad(pair, (a, b), weights) for pair in (found, expected)))


def test_chamfer_of_a_cloud_with_itself_is_zero_with_a_zero_gradient(device):
    points = make_clouds('duplicates', 50).to(device).requires_grad_()
    total = sum(side.sum() for side in ops.chamfer(points, points.detach()))
    assert total == 0
    assert not torch.autograd.grad(total, points)[0].any()


def test_distances_are_float32_under_autocast(device):
    points = make_clouds('distant', 200).to(device)
    with torch.autocast(device.type, torch.bfloat16):
        found = ops.knn(points[:, :9], points, 5)
        assert ops.chamfer(points.bfloat16(), points).a_to_b.dtype == torch.float32
    assert_close(found, ops.knn(points[:, :9], points, 5), rtol=0, atol=0)


@pytest.mark.parametrize('value', [torch.nan, -torch.nan, torch.inf, -torch.inf, 3e38])
@pytest.mark.parametrize('spoilt', [slice(0, 1), slice(5, None, 3), slice(None)])
def test_indices_stay_in_the_cloud_when_it_is_not_finite(device, family, value, spoilt):
    points = make_clouds('uniform', 2100).to(device)
    points[:, spoilt] = value
    for indices in (
        ops.farthest_point_sample(points, 20),
        ops.knn(points[:, :9], points, 1).indices,
        ops.knn(points[:, :9], points[:, :30], 1).indices,
        ops.knn(points[:, :9], points, 7).indices,
        ops.ball_query(points[:, :9], points, 0.3, 7),
    ):
        assert indices.min() >= 0 and indices.max() < 2100


def test_a_diverged_prediction_shows_in_the_chamfer_distance(device):
    target = make_clouds('uniform', 32).to(device)
    assert ops.chamfer(target * torch.nan, target).a_to_b.isnan().all()


def test_empty_batches_and_empty_queries(device):
    points = make_clouds('uniform', 10).to(device)
    assert ops.farthest_point_sample(points, 0).shape == (2, 0)
    assert ops.knn(points[:, :0], points, 3).squared_distances.shape == (2, 0, 3)
    assert ops.ball_query(points[:0], points[:0], 1, 4).shape == (0, 10, 4)


def test_strided_inputs(device):
    wide = torch.rand(2, 300, 6, device=device)
    strided = wide[:, ::2, :3]
    assert_close(ops.knn(strided, strided, 4), ops.knn(strided.clone(), strided.clone(), 4))


@pytest.mark.parametrize(
    ('call', 'message'),
    [
        (lambda p: ops.farthest_point_sample(p[0], 2), r'points must be \(B, N, 3\)'),
        (lambda p: ops.farthest_point_sample(p[:, :0], 2), 'cannot sample 2 of 0'),
        (lambda p: ops.knn(p, p, 11), 'cannot find 11 neighbours among 10'),
        (lambda p: ops.knn(p[:1], p, 1), 'differ in batch size'),
        (lambda p: ops.chamfer(p, p[..., :2]), r'b must be \(B, N, 3\)'),
        (lambda p: ops.ball_query(p, p, 0.1, 4, min_radius=0.2), 'min_radius < radius'),
        (lambda p: ops.ball_query(p, p[:, :0], 0.1, 4), 'cannot group 4 of 0'),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.rand(2, 10, 3))


def _sample_on_threads(threads):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return ops.farthest_point_sample(make_clouds('uniform', 5000, batch=5), 500).tolist()
    finally:
        torch.set_num_threads(before)


def test_threads_and_forked_workers_give_the_same_sample():
    expected = _sample_on_threads(1)
    assert _sample_on_threads(3) == expected
    with multiprocessing.get_context('fork').Pool(1) as pool:
        assert pool.apply_async(_sample_on_threads, (3,)).get(timeout=60) == expected
    points = make_clouds('uniform', 5000, batch=5)
    with ThreadPoolExecutor(4) as pool:
        samples = pool.map(lambda _: ops.farthest_point_sample(points, 500).tolist(), range(8))
        assert all(sample == expected for sample in samples)
