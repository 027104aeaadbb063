import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from pimae.errors import UserError
from pimae.evaluation.episodes import EpisodeMetric, Episodes, mean_and_interval
from pimae.layers.probe import classify


@given(st.lists(st.integers(1, 30), min_size=3, max_size=6), st.sampled_from([0.01, 1, 100]))
def test_the_classifier_is_scikit_learns(shots, spread):
    random = np.random.default_rng(shots)
    labels = np.repeat(np.arange(len(shots)), shots)
    centres = 1 + random.normal(size=(2, len(shots), 12))
    support = centres[:, labels] + spread * random.normal(size=(2, len(labels), 12))
    queries = random.normal(size=(2, 4, 12))
    logits = classify(
        torch.tensor(support).float(), torch.tensor(labels), torch.tensor(queries).float()
    )
    for episode, found in enumerate(logits.softmax(-1)):
        oracle = LogisticRegression(C=1, tol=1e-9).fit(normalize(support[episode]), labels)
        assert np.allclose(found, oracle.predict_proba(normalize(queries[episode])), atol=1e-3)


def test_episodes_are_seeded_and_never_repeat_a_class_or_an_image():
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(8), [25] * 7 + [19]))
    drawn = Episodes(shots=5, count=60).draw(labels)
    assert drawn.shape == (60, 5, 20)
    assert all(len(np.unique(episode)) == 100 for episode in drawn)
    assert (labels[drawn] == labels[drawn[..., :1]]).all()
    assert all(len(set(episode)) == 5 for episode in labels[drawn[..., 0]])
    assert set(drawn.flat) == set(np.flatnonzero(labels < 7))  # The last class is too small.
    assert np.array_equal(drawn[:9], Episodes(shots=5, count=9).draw(labels))
    assert not np.array_equal(drawn, Episodes(shots=5, count=60, seed=1).draw(labels))


def test_noise_scores_chance_and_separate_classes_score_100():
    torch.manual_seed(0)
    labels = np.repeat(np.arange(10), 200)
    noise, episodes = torch.randn(2000, 32), Episodes(shots=5, count=250)
    accuracies = episodes.solve(noise, labels)
    assert len(accuracies) == 250 and accuracies.mean() == pytest.approx(20, abs=1.5)
    assert episodes.solve(noise + 30 * torch.eye(32)[labels], labels).min() == 100


def test_the_interval_is_students():
    # The standard error is 1.291, and tables give t = 3.182 for three degrees of freedom.
    assert mean_and_interval(np.array([2.0, 4, 6, 8])) == pytest.approx((5, 4.108), abs=1e-3)


def test_an_impossible_protocol_is_refused_before_any_feature():
    with pytest.raises(UserError, match='5 held-out classes of 20 images, and there are 4'):
        EpisodeMetric().dataset_meta = dict(classes='abcde', counts=[20] * 4 + [19], split='val')
    with pytest.raises(UserError, match='1 shot'):
        EpisodeMetric(shots=0)
