from dataclasses import replace

import numpy as np
import pytest

from tests.support.synthetic_clusters import simulate_clustered_market
from trendtui.engine.preprocessing import (
    SynchronizationSummary,
    build_panel,
    standardize_returns,
    synchronize_returns,
)

PANEL = build_panel(simulate_clustered_market(3, 60, 500, seed=1)[0])
DAY_INDICES = np.arange(500)


def test_synchronous_prices_are_unchanged():
    scores = standardize_returns(PANEL.returns)
    synchronized = synchronize_returns(PANEL, scores)
    assert (
        synchronized.scores is scores
        and not synchronized.is_corrected.any()
        and synchronized.summary == SynchronizationSummary()
    )


def test_unchanged_halted_and_smoothed_prices_are_stale():
    prices = PANEL.log_prices.copy()
    prices[0] = prices[0, DAY_INDICES // 3 * 3]
    prices[1, -8:] = prices[1, -8]
    prices[2] = np.convolve(prices[2] - prices[2, 0], np.full(5, 0.2))[:500]
    assert np.flatnonzero(synchronize_returns(replace(PANEL, log_prices=prices)).is_stale).tolist() == [
        0,
        1,
        2,
    ]


def test_market_closures_do_not_imply_staleness():
    filled_prices = PANEL.log_prices[
        :, np.where(DAY_INDICES % 7 < 5, DAY_INDICES, DAY_INDICES - DAY_INDICES % 7 + 4)
    ]
    assert not synchronize_returns(replace(PANEL, log_prices=filled_prices)).is_stale.any()


def test_lagged_series_is_shifted_back():
    prices = PANEL.log_prices.copy()
    prices[0] = prices[0, np.maximum(DAY_INDICES - 1, 0)]
    synchronized = synchronize_returns(replace(PANEL, log_prices=prices))
    assert np.flatnonzero(synchronized.is_lagged).tolist() == [0]
    assert np.corrcoef(synchronized.scores[0], PANEL.returns[0])[0, 1] > 0.98


@pytest.mark.parametrize("timing", ["stale", "shifted"])
def test_synchronization_invariant_to_item_order(timing):
    panel = build_panel(simulate_clustered_market(3, 60, 500, seed=1, timing=timing)[0])
    original_result, reversed_result = (
        synchronize_returns(panel),
        synchronize_returns(replace(panel, log_prices=panel.log_prices[::-1])),
    )
    assert original_result.summary != SynchronizationSummary()
    np.testing.assert_allclose(original_result.scores, reversed_result.scores[::-1], atol=1e-4)
