from collections import Counter

import numpy as np
import pytest

from trendtui.engine.review import Stratum
from trendtui.engine.review.estimation import estimate_frequencies
from trendtui.engine.review.sampling import compute_random_keys, draw_stratified_sample


def draw_sample(labels, sample_size, seed):
    return draw_stratified_sample(labels, np.random.default_rng(seed).permutation(len(labels)), sample_size)


def test_fraction_is_weighted_by_stratum_size():
    strata = [
        Stratum(0, 400, 10, Counter(escalate=5, ok=5)),
        Stratum(1, 50, 10, Counter(ok=10)),
        Stratum(2, 50, 10, Counter(ok=10)),
    ]
    ok, escalate = estimate_frequencies(strata)
    assert (ok.decision, ok.fraction) == ("ok", pytest.approx(0.6))
    assert escalate.fraction == pytest.approx(0.4)
    assert escalate.fraction_by_stratum == (0.5, 0, 0)


def test_census_has_interval_of_zero_width():
    strata = [Stratum(0, 5, 5, Counter(escalate=2, ok=3)), Stratum(1, 1, 1, Counter(ok=1))]
    assert estimate_frequencies(strata)[1].ci == pytest.approx((2 / 6, 2 / 6))


def test_unanimous_sample_has_interval_of_positive_width():
    [estimate] = estimate_frequencies([Stratum(0, 100_000, 10, Counter(ok=10))])
    assert estimate.ci == pytest.approx((0.025**0.1, 1), abs=1e-3)


def test_unreviewed_stratum_widens_interval_by_its_weight():
    strata = [Stratum(0, 6, 6, Counter(escalate=3, ok=3)), Stratum(1, 4, 2, Counter())]
    estimate = estimate_frequencies(strata)[0]
    assert (estimate.fraction, estimate.ci) == (0.5, pytest.approx((0.3, 0.7)))
    assert np.isnan(estimate.fraction_by_stratum[1])


@pytest.mark.parametrize(
    ("sizes", "rates", "sample_size"),
    [
        ([400, 60, 40, 30, 20], [0.02, 1, 1, 0.9, 0.5], 60),
        ([400, 60, 40], [0.08, 0, 0], 30),
        ([300, 300], [0.5, 0.4], 40),
        ([5000], [0.01], 60),
        ([40] * 12, [0.3] * 12, 24),
    ],
)
def test_interval_covers_true_frequency(sizes, rates, sample_size):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    is_defective = np.concatenate(
        [np.arange(size) < rate * size for size, rate in zip(sizes, rates, strict=True)]
    )
    covered_count, fractions, trial_count = 0, [], 300
    for seed in range(trial_count):
        indices = draw_sample(labels, sample_size, seed)
        decisions = np.where(is_defective[indices], "escalate", "ok")
        strata = [
            Stratum(label, size, 0, Counter(decisions[labels[indices] == label].tolist()))
            for label, size in enumerate(sizes)
        ]
        ok = next(estimate for estimate in estimate_frequencies(strata) if estimate.decision == "ok")
        covered_count += ok.ci[0] <= 1 - is_defective.mean() <= ok.ci[1]
        fractions.append(ok.fraction)
    assert covered_count >= 0.93 * trial_count
    assert np.mean(fractions) == pytest.approx(1 - is_defective.mean(), abs=0.015)


@pytest.mark.parametrize("seed", range(20))
def test_every_prefix_of_sample_is_a_sample(seed):
    random = np.random.default_rng(seed)
    labels = random.choice(np.arange(-1, 5), 200, p=random.dirichlet(np.full(6, 0.5)))
    stratum_count = len(set(labels))
    full_sample = draw_sample(labels, 1000, seed)
    assert sorted(full_sample) == list(range(200))
    assert set(labels[full_sample[:stratum_count]]) == set(labels)
    assert draw_sample(labels, 37, seed).tolist() == full_sample[:37].tolist()


def test_random_key_depends_only_on_salt_and_item():
    keys = compute_random_keys(["a", "b"], "0:2024-06-30")
    assert compute_random_keys(["b", "c", "a"], "0:2024-06-30")[[2, 0]].tolist() == keys.tolist()
    assert set(compute_random_keys(["a", "b"], "1:2024-06-30")).isdisjoint(keys)
