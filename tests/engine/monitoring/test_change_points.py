"""Tests of the dates that `movers` and `misfits` estimate."""

import numpy as np
import pytest

from tests.support.monitoring_data import ReturnGenerator, make_clustered_analysis, make_dataset_from_returns
from trendtui.engine.monitoring import detect_outliers, find_movers

SWITCH_INDICES = {"S0": 230, "S4": 610, "S8": 1090}  # each stock goes from trend 0 to trend 1


@pytest.fixture(scope="module")
def analysis():
    rng = np.random.default_rng(0)
    generator = ReturnGenerator.from_random(4, 1250, rng, strength=0.9)
    returns = generator.sample_returns(np.arange(80) % 4, rng)
    for item, index in SWITCH_INDICES.items():
        returns[int(item[1:]), index:] = generator.sample_returns(np.array([1]), rng)[0, index:]
    return make_clustered_analysis(make_dataset_from_returns(returns), k=4, method="kmeans")


def test_each_mover_has_its_own_date(analysis):
    moved = find_movers(analysis, analysis.selected_fit).moved
    assert {mover.item for mover in moved} == set(SWITCH_INDICES)
    for mover in moved:
        assert (
            abs(mover.change_date - analysis.dataset.series.index[SWITCH_INDICES[mover.item]].date()).days
            <= 31
        )


def test_misfits_and_movers_agree_on_dates(analysis):
    outliers = detect_outliers(analysis, analysis.selected_fit).flagged
    expected = {mover.item: mover.change_date for mover in find_movers(analysis, analysis.selected_fit).moved}
    assert {outlier.item: outlier.reasons[0].statistic.since for outlier in outliers} == expected
