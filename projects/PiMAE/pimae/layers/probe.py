"""The classifier that a few examples define: logistic regression on unit features."""

import math

import torch.nn.functional as F
from torch import Tensor


def classify(support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    """Fit one multinomial logistic regression per episode, and give the queries' logits.

    The objective is scikit-learn's at C = 1, as in RFS (Tian et al. 2020): the summed cross-entropy
    plus half the squared weights, with a free intercept.

    Args:
        support: (E, N, C) features of the examples.
        labels: (N,) their classes, the same in every episode; each of 0 to W - 1 must occur.
        queries: (E, Q, C).

    Returns:
        (E, Q, W) logits.
    """
    support, queries = F.normalize(support, dim=-1), F.normalize(queries, dim=-1)
    # Centring only moves the intercept, and makes its direction orthogonal to the weights'.
    mean = support.mean(1, keepdim=True)
    support, queries = support - mean, queries - mean
    # The weights are a sum of the examples, so the solver works on their N coefficients. A row
    # more holds the intercept, and the examples come last so that softmax runs along them.
    kernel = F.pad(support @ support.mT, (0, 0, 0, 1), value=1)  # (E, N + 1, N)
    truth = F.one_hot(labels).T.to(support.dtype)
    curvature = 1 + len(labels) / 2  # the most that unit features can give; the least is about 1
    momentum = (math.sqrt(curvature) - 1) / (math.sqrt(curvature) + 1)
    solution = ahead = support.new_zeros(len(support), len(truth), len(labels) + 1)
    for _ in range(math.ceil(16 * math.sqrt(curvature))):  # Nesterov's method: an error of e**-16
        error = (ahead @ kernel).softmax(1) - truth
        gradient = F.pad(ahead[..., :-1] + error, (0, 1))
        gradient[..., -1] = error.sum(-1)
        previous, solution = solution, ahead - gradient / curvature
        ahead = solution + momentum * (solution - previous)
    return queries @ (solution[..., :-1] @ support).mT + solution[..., -1][:, None]
