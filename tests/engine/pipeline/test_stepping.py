"""Tests of the steps of the as-of date."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from tests.support.dated_data import write_dated_table, write_prices
from trendtui.engine.clustering import (
    align_to_labelings,
    compute_adjusted_rand_index,
    fit_stock_decomposition,
)
from trendtui.engine.commands import COMMANDS
from trendtui.engine.commands.result import build_provenance
from trendtui.engine.config import AnalysisConfig, DataSource, apply_options
from trendtui.engine.decomposition import build_decomposition_from_labels, compute_pca_embedding
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.labeling import get_custom_names, rename_cluster
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_clustered, ensure_k_sweep_fitted
from trendtui.engine.pipeline.stepping import list_step_dates, step_to_date
from trendtui.engine.progress import NULL_MONITOR
from trendtui.engine.storage.archive import serialize_analysis

Q1, Q2, Q3, Q4 = date(2021, 3, 31), date(2021, 6, 30), date(2021, 9, 30), date(2021, 12, 31)


def open_clustered(path, **options):
    return ensure_clustered(open_analysis(apply_options(AnalysisConfig(DataSource((str(path),))), options)))


def step_through(analysis, *dates):
    step = None
    for as_of in dates:
        step = step_to_date(step.analysis if step else analysis, step, as_of)
    return step


def get_labels_by_item(analysis):
    return dict(zip(analysis.preprocessed.items, analysis.selected_fit.labels.tolist(), strict=True))


def sort_baskets(fit):
    return fit.baskets[np.argsort(fit.baskets.argmax(axis=1))]


@pytest.fixture(scope="module")
def prices_path(tmp_path_factory):
    return write_prices(tmp_path_factory.mktemp("stepping") / "prices.csv")


@pytest.fixture(scope="module")
def prices(prices_path):
    return open_clustered(prices_path, k="3")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return open_clustered(write_dated_table(tmp_path_factory.mktemp("stepping") / "firms.csv"), k="3")


@pytest.mark.parametrize(("dates", "kind"), [((Q1,), "cold"), ((Q3, Q1, Q2), "warm")])
def test_step_ignores_later_days(prices, tmp_path, dates, kind):
    scrambled = open_clustered(write_prices(tmp_path / "other.csv", scramble_after=str(dates[-1])), k="3")
    assert not np.allclose(sort_baskets(scrambled.selected_fit), sort_baskets(prices.selected_fit))
    step, scrambled_step = step_through(prices, *dates), step_through(scrambled, *dates)
    assert step.kind == scrambled_step.kind == kind
    np.testing.assert_allclose(sort_baskets(step.fit), sort_baskets(scrambled_step.fit), atol=1e-4)


def test_backward_step_equals_fit_of_truncated_file(prices, tmp_path):
    expected = open_clustered(write_prices(tmp_path / "short.csv", last_date=str(Q2)), k="3")
    analysis = ensure_clustered(step_through(prices, Q2).analysis)
    np.testing.assert_array_equal(sort_baskets(analysis.selected_fit), sort_baskets(expected.selected_fit))
    assert analysis.results.model_selection.reasons == expected.results.model_selection.reasons


def test_forward_step_fits_as_well_as_fresh_fit(prices, prices_path):
    step, expected = step_through(prices, Q1, Q2), open_clustered(prices_path, k="3", to=str(Q2))
    assert compute_adjusted_rand_index(step.fit.labels, expected.selected_fit.labels) == 1
    assert step.fit.error == pytest.approx(expected.selected_fit.error, rel=0.01)


def test_warm_start_refills_empty_basket(prices):
    fit = prices.selected_fit
    initial_baskets = fit.baskets * np.array([1, 0, 1])[:, None]
    refit = fit_stock_decomposition(prices.preprocessed, fit.clustering_key, initial_baskets, NULL_MONITOR)
    assert refit.labels.tolist() == fit.labels.tolist()


@pytest.mark.parametrize("options", [{}, {"use": "nmf:3"}, {"method": "kmeans"}, {"transform": "neutral"}])
def test_steps_keep_labels_that_are_not_ordered_by_size(prices_path, options):
    analysis = open_clustered(prices_path, k="3", **options)
    fit = align_to_labelings(analysis.selected_fit, [(analysis.selected_fit.labels + 1) % 3])
    analysis = replace(analysis, results=replace(analysis.results, fits=(fit,)))
    step = step_through(analysis, Q1, Q2)
    completed = ensure_k_sweep_fitted(step.analysis)
    assert completed.selected_fit is step.fit and step.fit.clustering_key == fit.clustering_key
    assert get_labels_by_item(completed).items() <= get_labels_by_item(analysis).items()
    assert (step.moved_count, step.new_labels) == (0, ())
    assert completed.get_validation(step.fit).level == "strong"


def test_price_levels_step_without_trend_model(prices_path):
    analysis = ensure_clustered(step_through(open_clustered(prices_path, preset="paper", k="3"), Q2).analysis)
    assert analysis.as_of == Q2 and analysis.selected_fit.clusters == 3


def test_later_labeling_decides_only_unmatched_clusters():
    fit = build_decomposition_from_labels(np.eye(6), "ward", np.array([0, 0, 1, 1, 2, 2]), 3)
    labelings = [np.array([2, 2, -1, -1, -1, -1]), np.array([1, 1, 2, 2, 0, 0])]
    assert align_to_labelings(fit, labelings).labels.tolist() == [2, 2, 1, 1, 0, 0]


def test_custom_name_follows_cluster_whose_members_have_changed(prices):
    named = rename_cluster(prices, prices.selected_fit, 1, "Mine")
    named = replace(
        named, custom_names=(replace(named.custom_names[0], members=named.custom_names[0].members[:7]),)
    )
    step = step_through(named, Q2, date(2020, 6, 30))
    assert get_custom_names(step.analysis, step.fit) == {1: "Mine"}


def test_revisited_date_restores_its_fit(prices):
    first, again = step_through(prices, Q1, Q2), step_through(prices, Q1, Q2, Q3, Q2)
    assert again.kind == "restored"
    np.testing.assert_array_equal(again.fit.baskets, first.fit.baskets)


def test_stepped_clusters_are_reproduced_only_by_archive(prices, tmp_path):
    analysis = ensure_clustered(step_through(prices, Q1, Q2).analysis)
    provenance = build_provenance(analysis, COMMANDS["cluster"], analysis.selected_fit)
    assert provenance["command"] is None
    assert [entry["step"] for entry in provenance["trail"]] == ["found", "stepped"]
    (tmp_path / "saved.trendtui").write_bytes(serialize_analysis(analysis))
    saved = open_clustered(tmp_path / "saved.trendtui")
    assert get_labels_by_item(saved) == get_labels_by_item(analysis) and saved.as_of == Q2
    assert "saved.trendtui" in build_provenance(saved, COMMANDS["cluster"], saved.selected_fit)["command"]


def test_saved_clusters_are_flagged_and_restored(prices, tmp_path):
    (tmp_path / "saved.trendtui").write_bytes(serialize_analysis(prices))
    saved = open_clustered(tmp_path / "saved.trendtui")
    step = step_through(saved, Q3)
    assert step.replaces_approved_clusters and not step_through(prices, Q3).replaces_approved_clusters
    assert any("not the approved" in entry.message for entry in step.analysis.preprocessed.diagnostics)
    assert build_provenance(step.analysis, COMMANDS["cluster"], step.fit)["command"] is None
    back = step_through(saved, Q3, Q2, Q4)
    assert back.fit is saved.selected_fit and back.analysis.config == saved.config


def test_user_labels_are_not_refitted(prices_path, tmp_path):
    rows = (f"S{index:02},{'even' if index % 2 == 0 else 'odd'}" for index in range(36))
    (tmp_path / "labels.csv").write_text("\n".join(["ticker,label", *rows]))
    step = step_through(open_clustered(prices_path, labels=str(tmp_path / "labels.csv")), Q2)
    assert (step.kind, step.moved_count, step.analysis.as_of) == ("frozen", 0, Q2)


def test_table_step_applies_frozen_model_to_rows_of_that_date(table):
    step = step_through(rename_cluster(table, table.selected_fit, 2, "Growers"), Q3, Q2)
    expected = get_labels_by_item(table) | {"F00": 0}
    assert get_labels_by_item(step.analysis) == {
        item: label for item, label in expected.items() if not "F01" <= item <= "F05"
    }
    assert (step.moved_count, step.entered_count, step.exited_count) == (0, 0, 5)
    assert step_through(table, Q3).moved_count == 1
    assert get_custom_names(step.analysis, step.fit) == {2: "Growers"}
    [model], [original_model] = step.analysis.results.models.values(), table.results.models.values()
    np.testing.assert_array_equal(model.centroids, original_model.centroids)
    completed = ensure_k_sweep_fitted(step.analysis)
    assert completed.selected_fit is step.fit and completed.get_validation(step.fit).level == "strong"


@pytest.mark.parametrize("as_of", [Q1, Q2, Q3])
def test_table_map_keeps_its_orientation(table, as_of):
    first_components = [
        compute_pca_embedding(analysis.preprocessed)[-80:, 0]
        for analysis in (table, step_through(table, as_of).analysis)
    ]
    assert np.corrcoef(first_components)[0, 1] > 0.9


def test_table_step_keeps_user_labels(table, tmp_path):
    rows = (f"{item},{'xyz'[label]}" for item, label in get_labels_by_item(table).items())
    (tmp_path / "labels.csv").write_text("\n".join(["firm,label", *rows]))
    labeled = open_clustered(table.config.source.data[0], labels=str(tmp_path / "labels.csv"))
    step = step_through(labeled, Q3, Q1)
    assert step.analysis.preprocessed.user_labels.label_by_item["F00"] == "x"
    assert step_through(labeled, Q3, Q1, Q4).fit is labeled.selected_fit


def test_step_dates_are_period_ends_and_opening_date(prices_path, table):
    analysis = open_analysis(
        apply_options(AnalysisConfig(DataSource((prices_path,))), {"from": "2021-01-01", "to": "2021-05-14"})
    )
    assert list_step_dates(analysis, "quarter") == [Q1, date(2021, 5, 14), Q2, Q3, Q4]
    assert list_step_dates(analysis, "month")[:2] == [date(2021, 1, 29), date(2021, 2, 26)]
    assert list_step_dates(table, "month") == [Q1, Q2, Q3, Q4] and list_step_dates(table, "year") == [Q4]


def test_saved_table_has_no_other_dates(table, tmp_path):
    (tmp_path / "saved.trendtui").write_bytes(serialize_analysis(table))
    with pytest.raises(TrendtuiError, match="holds its table on one date"):
        list_step_dates(open_clustered(tmp_path / "saved.trendtui"), "quarter")
