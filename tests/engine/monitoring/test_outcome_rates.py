"""Tests of the ranking of clusters by outcome rate."""

from types import SimpleNamespace

import numpy as np
import pytest

from trendtui.engine.monitoring.contingency import ValueRate, build_contingency_table
from trendtui.engine.monitoring.outcome_rates import compute_outcome_rates

RATES = [
    ValueRate(label, value, count, total, count / total, (0, 1), 0.3)
    for label, value, count, total in [
        (0, "yes", 6, 60),
        (0, "no", 54, 60),
        (1, "yes", 15, 30),
        (-1, "yes", 9, 10),
    ]
]


@pytest.mark.parametrize("sample_sizes", [(10, 10), (100, 20)])
def test_overall_rate_is_weighted_by_cluster_size(open_data, make_decomposition, firms, sample_sizes):
    frame, labels = firms[0], np.repeat([0, 1], [100, 20])
    outcomes = np.full(120, "", dtype=object)
    outcomes[: sample_sizes[0]] = np.resize(["yes", "no"], sample_sizes[0])
    outcomes[100 : 100 + sample_sizes[1]] = np.resize(["yes", *["no"] * 9], sample_sizes[1])
    analysis = open_data(frame.assign(breach=outcomes), against="breach")
    outcome_rates = compute_outcome_rates(build_contingency_table(analysis, make_decomposition(labels)))
    expected_rate = (100 * 0.5 + 20 * 0.1) / 120
    assert outcome_rates.overall_rate == pytest.approx(expected_rate)
    assert outcome_rates.by_cluster[0].lift == pytest.approx(0.5 / expected_rate)


def test_unassigned_items_rank_last():
    outcome_rates = compute_outcome_rates(SimpleNamespace(rates=RATES, outcome="yes"))
    assert [rate.label for rate in outcome_rates.by_cluster] == [1, 0, -1]


def test_column_without_outcome_has_no_rates():
    assert compute_outcome_rates(SimpleNamespace(rates=RATES, outcome=None)) is None
