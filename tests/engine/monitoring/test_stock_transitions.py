"""Tests of fixed trends applied to renamed stocks, to two periods, and to archives from earlier releases."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.synthetic_clusters import (
    make_dataset_from_log_prices,
    make_unclustered_analysis,
    simulate_clustered_market,
)
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.monitoring import assign_items, detect_outliers, find_movers, get_fitted_model
from trendtui.engine.pipeline.stages import ensure_clustered
from trendtui.engine.storage.archive import read_archive

ARCHIVE_DIRECTORY = Path(__file__).parents[1] / "saved"


def rename_items(dataset):
    numeric_data, text_data = (
        frame.add_prefix("new ", axis=0) for frame in (dataset.numeric_data, dataset.text_data)
    )
    return replace(
        dataset, series=dataset.series.add_prefix("new "), numeric_data=numeric_data, text_data=text_data
    )


def swap_returns(dataset, first_index, second_index, start_index):
    """Return a dataset in which two stocks have each other's returns from `start_index` on."""
    returns = 100 * np.diff(np.log(dataset.series.to_numpy().T), prepend=np.log(50))
    returns[[first_index, second_index], start_index:] = returns[[second_index, first_index], start_index:]
    return make_dataset_from_log_prices(returns.cumsum(axis=1))


def test_renamed_stocks_get_labels_from_baskets():
    saved = ensure_clustered(
        make_unclustered_analysis(simulate_clustered_market(5, 90, 250, seed=2, strength=0.3)[0], ks=(5,))
    )
    fit = saved.selected_fit
    scrambled_fit = replace(fit, labels=np.arange(90) % 5)  # so that only the baskets can recover the labels
    assert np.array_equal(assign_items(saved, scrambled_fit, rename_items(saved.dataset)).labels, fit.labels)


@pytest.mark.parametrize("version", [1, 2])
def test_legacy_price_archive_applies_to_later_data(version):
    saved = read_archive(ARCHIVE_DIRECTORY / f"format-{version}-prices.trendtui")
    fit, dataset = saved.selected_fit, saved.dataset
    assert (
        np.array_equal(assign_items(saved, fit, rename_items(dataset)).labels, fit.labels)
        and fit.clusters >= 3
    )
    other_index = int(np.argmax(fit.labels != fit.labels[0]))
    series = dataset.series.copy()
    series.iloc[:, [0, other_index]] = series.iloc[:, [other_index, 0]].to_numpy()
    later, expected = make_unclustered_analysis(replace(dataset, series=series)), fit.labels.copy()
    expected[[0, other_index]] = expected[[other_index, 0]]
    model = get_fitted_model(saved, fit)
    transferred = model.transfer_clusters(later, model.align_items(later))
    assert np.array_equal(transferred.fit.labels, expected)
    assert {move.item for move in transferred.moves} == {dataset.items[0], dataset.items[other_index]}


def test_only_swapped_stocks_are_movers():
    dataset, true_labels = simulate_clustered_market(4, 80, 801, seed=0)
    first_index, second_index = np.argmax(true_labels == 0), np.argmax(true_labels == 2)
    analysis = ensure_clustered(
        make_unclustered_analysis(swap_returns(dataset, first_index, second_index, 400), ks=(4,))
    )
    movers, labels = find_movers(analysis, analysis.selected_fit), analysis.selected_fit.labels
    first_label, second_label = (np.bincount(labels[true_labels == label]).argmax() for label in (0, 2))
    moves = {(mover.item, mover.earlier_label, mover.later_label) for mover in movers.moved}
    assert moves == {
        (dataset.items[first_index], first_label, second_label),
        (dataset.items[second_index], second_label, first_label),
    }
    assert movers.first_window[1] == movers.second_window[0]
    assert abs(movers.first_window[1] - analysis.preprocessed.panel.dates[400].item()).days <= 7


def test_insignificant_label_changes_are_not_movers():
    analysis = ensure_clustered(
        make_unclustered_analysis(simulate_clustered_market(5, 150, 500, seed=0, strength=0.3)[0], ks=(5,))
    )
    movers = find_movers(analysis, analysis.selected_fit)
    assert movers.changed_count > 10 and movers.moved == ()


def test_find_movers_rejects_short_history():
    analysis = ensure_clustered(
        make_unclustered_analysis(simulate_clustered_market(2, 20, 35, seed=0, strength=2)[0], ks=(2,))
    )
    with pytest.raises(TrendtuiError, match="holds 35 prices"):
        find_movers(analysis, analysis.selected_fit)


def test_stale_stocks_are_not_outliers():
    analysis = ensure_clustered(
        make_unclustered_analysis(simulate_clustered_market(4, 120, 750, seed=0, timing="stale")[0])
    )
    assert len(detect_outliers(analysis, analysis.selected_fit).flagged) <= 2
