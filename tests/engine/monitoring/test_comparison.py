from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.support.monitoring_data import (
    MixtureGenerator,
    ReturnGenerator,
    make_analysis,
    make_clustered_analysis,
    make_dataset_from_returns,
    make_feature_dataset,
    match_true_labels,
    perturb_labels,
    run_comparison,
)
from tests.support.monitoring_scores import compute_move_detection_rates
from trendtui.engine import monitoring
from trendtui.engine.clustering import ClusteringResult, ValidationResult
from trendtui.engine.config import DEFAULT_CONFIG, AnalysisConfig, DataSource, apply_options
from trendtui.engine.dataset import Dataset
from trendtui.engine.decomposition import build_decomposition_from_labels
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.labeling import filter_applicable_names
from trendtui.engine.labeling.cluster_names import get_cluster_name, rename_cluster
from trendtui.engine.monitoring import FeatureChange, TransferredClusters, get_fitted_model
from trendtui.engine.pipeline.comparison import replace_suggested_clustering
from trendtui.engine.pipeline.loader import build_later_config, open_analysis
from trendtui.engine.pipeline.stages import ensure_clustered
from trendtui.engine.storage.archive import read_archive, serialize_analysis

CLUSTER_COUNT, ITEM_COUNT = 4, 400
GENERATOR = MixtureGenerator.from_random(CLUSTER_COUNT, 8, "normal", np.random.default_rng(0))
TRUE_LABELS = np.arange(ITEM_COUNT) % CLUSTER_COUNT
VALUES = GENERATOR.sample_rows(TRUE_LABELS, np.random.default_rng(1))
ITEM_IDS = np.array([f"F{row}" for row in range(ITEM_COUNT)])


def cluster_table(values=VALUES, items=None, k=CLUSTER_COUNT, **options):
    return make_clustered_analysis(make_feature_dataset(values, items), k=k, **options)


def cluster_stocks(returns, **dates):
    return make_clustered_analysis(
        make_dataset_from_returns(returns, **dates), k=CLUSTER_COUNT, method="kmeans"
    )


def make_labeled_analysis(values, user_labels):
    dataset = make_feature_dataset(values)
    return make_clustered_analysis(
        replace(dataset, text_data=dataset.text_data.assign(kind=user_labels)), labels="kind"
    )


def open_ratings_analysis(real_data_directory, end_date, **options):
    source = DataSource((str(real_data_directory / "ratings/ratios.csv.gz"),))
    return open_analysis(apply_options(AnalysisConfig(source), {"to": end_date, **options}))


def get_events(comparison):
    return {change.label: change.events for change in comparison.cluster_changes if change.events}


def save_and_reload(analysis, directory):
    (directory / "saved.trendtui").write_bytes(serialize_analysis(analysis))
    return read_archive(directory / "saved.trendtui")


@pytest.fixture(scope="module")
def earlier():
    analysis = cluster_table()
    for label, name in enumerate(["Ash", "Birch", "Cedar", "Dogwood"]):
        analysis = rename_cluster(analysis, analysis.selected_fit, label, name)
    return analysis


def test_permuted_identical_data_reports_no_changes(earlier):
    order = np.random.default_rng(2).permutation(ITEM_COUNT)
    comparison = run_comparison(earlier, cluster_table(VALUES[order], ITEM_IDS[order], seed=5))
    assert (
        comparison.moved,
        comparison.entered,
        comparison.exited,
        comparison.relabeled,
        get_events(comparison),
    ) == ((), {}, {}, (), {})
    assert np.array_equal(comparison.later.selected_fit.labels, earlier.selected_fit.labels[order])


def test_true_moves_are_detected_in_resampled_rows(earlier):
    rng = np.random.default_rng(3)
    labels, is_moved = perturb_labels(TRUE_LABELS, 0.1, rng)
    rates = compute_move_detection_rates(earlier, cluster_table(GENERATOR.sample_rows(labels, rng)), is_moved)
    assert rates["moves named"] >= 0.95 and rates["others named"] <= 0.01


def test_move_reports_labels_and_feature_changes(earlier):
    values, earlier_labels = VALUES.copy(), earlier.selected_fit.labels
    values[0] = GENERATOR.centers[1]
    (move,) = run_comparison(earlier, cluster_table(values)).moved
    assert (move.item, move.earlier_label, move.later_label) == ("F0", earlier_labels[0], earlier_labels[1])
    feature, before, after, _ = move.changes[0]
    assert (before, after) == (VALUES[0, int(feature[1:])], values[0, int(feature[1:])])


def test_small_boundary_crossings_count_as_relabeled():
    rng = np.random.default_rng(4)
    values = rng.normal(size=(ITEM_COUNT, 5))
    comparison = run_comparison(
        cluster_table(values), cluster_table(values + 0.15 * rng.normal(size=values.shape))
    )
    assert len(comparison.relabeled) > 10 and len(comparison.moved) <= 0.01 * ITEM_COUNT


def test_entries_and_exits_produce_size_events(earlier):
    is_retained = (TRUE_LABELS != 0) | (np.arange(ITEM_COUNT) >= 120)
    earlier_labels = earlier.selected_fit.labels
    new_values = GENERATOR.sample_rows(np.ones(30, int), np.random.default_rng(5))
    new_ids = [f"N{row}" for row in range(30)]
    comparison = run_comparison(
        earlier,
        cluster_table(np.vstack([VALUES[is_retained], new_values]), [*ITEM_IDS[is_retained], *new_ids]),
    )
    assert comparison.entered == dict.fromkeys(new_ids, earlier_labels[1])
    assert comparison.exited == dict.fromkeys(ITEM_IDS[~is_retained], earlier_labels[0])
    assert (comparison.moved, get_events(comparison)) == (
        (),
        {earlier_labels[0]: ("shrank",), earlier_labels[1]: ("grew",)},
    )


def test_cluster_drift_reports_no_moves(earlier):
    values = VALUES.copy()
    values[TRUE_LABELS == 2, 5] += 2
    comparison = run_comparison(earlier, cluster_table(values))
    (change,) = (change for change in comparison.cluster_changes if change.events)
    assert (comparison.moved, change.label, change.events) == (
        (),
        earlier.selected_fit.labels[2],
        ("drifted",),
    )
    assert change.drift[0].feature == "x5" and change.drift[0].after - change.drift[
        0
    ].before == pytest.approx(2)


def test_unit_change_reports_diagnostic_without_moves(earlier):
    comparison = run_comparison(earlier, cluster_table(VALUES * [100, *[1] * 7]))
    assert (comparison.moved, get_events(comparison)) == ((), {})
    assert "x0 (about 100 times larger)" in comparison.diagnostics[0].message


def test_split_adds_label_and_preserves_others(earlier, tmp_path):
    values, is_split = VALUES.copy(), (TRUE_LABELS == 0) & (np.arange(ITEM_COUNT) < 160)
    values[is_split] += GENERATOR.centers[CLUSTER_COUNT] - GENERATOR.centers[0]
    comparison = run_comparison(earlier, cluster_table(values, k=CLUSTER_COUNT + 1), refit=True)
    later, earlier_labels = save_and_reload(comparison.later, tmp_path), earlier.selected_fit.labels
    assert np.array_equal(later.selected_fit.labels, np.where(is_split, CLUSTER_COUNT, earlier_labels))
    cluster_id = "ABCD"[earlier_labels[0]]
    assert (comparison.moved, get_events(comparison)) == (
        (),
        {
            earlier_labels[0]: (f"split into {cluster_id} and E",),
            CLUSTER_COUNT: (f"split from {cluster_id}",),
        },
    )
    assert [get_cluster_name(later, later.selected_fit, label) for label in range(CLUSTER_COUNT)] == [
        "Ash",
        "Birch",
        "Cedar",
        "Dogwood",
    ]


def test_labels_and_names_persist_after_cluster_ends(earlier, tmp_path):
    is_retained = earlier.selected_fit.labels != 1
    comparison = run_comparison(
        earlier, cluster_table(VALUES[is_retained], ITEM_IDS[is_retained], k=CLUSTER_COUNT - 1), refit=True
    )
    assert get_events(comparison) == {1: ("ended",)}
    later = save_and_reload(comparison.later, tmp_path)
    second_analysis = run_comparison(
        later, cluster_table(VALUES[is_retained], ITEM_IDS[is_retained], k=CLUSTER_COUNT - 1), refit=True
    ).later
    for analysis in (later, second_analysis):
        assert np.array_equal(analysis.selected_fit.labels, earlier.selected_fit.labels[is_retained])
        assert [get_cluster_name(analysis, analysis.selected_fit, label) for label in (0, 2, 3)] == [
            "Ash",
            "Cedar",
            "Dogwood",
        ]
        assert analysis.get_validation(analysis.selected_fit).level == "strong"


def test_positional_ids_require_aligned_rows():
    def cluster_numbered_table(values):
        return cluster_table(values, np.arange(1, len(values) + 1).astype(str))

    earlier, values = cluster_numbered_table(VALUES), VALUES.copy()
    values[0] = VALUES[1]
    assert [move.item for move in run_comparison(earlier, cluster_numbered_table(values)).moved] == ["1"]
    comparison = run_comparison(earlier, cluster_numbered_table(np.delete(VALUES, 360, axis=0)))
    assert (comparison.moved, comparison.exited, comparison.compared_count) == ((), {}, 0)
    assert "do not line up" in comparison.diagnostics[0].message
    assert np.array_equal(comparison.later.selected_fit.labels, np.delete(earlier.selected_fit.labels, 360))


def test_changed_user_labels_count_as_moves():
    user_labels = np.array(["b", "c", "d", "e"])[TRUE_LABELS]
    comparison = run_comparison(
        make_labeled_analysis(VALUES, user_labels),
        make_labeled_analysis(VALUES, ["c", "a", *user_labels[2:]]),
    )
    names = {change.label: change.name for change in comparison.cluster_changes}
    assert [(names[move.earlier_label], names[move.later_label]) for move in comparison.moved] == [
        ("b", "c"),
        ("c", "a"),
    ]


def test_user_labels_transfer_to_unlabeled_data(tmp_path):
    earlier = make_labeled_analysis(VALUES, np.array(["b", "c", "d", "e"])[TRUE_LABELS])
    values = np.vstack([VALUES, GENERATOR.centers[3]])
    values[0] = GENERATOR.centers[2]
    comparison = run_comparison(earlier, make_analysis(make_feature_dataset(values)))
    assert ([move.item for move in comparison.moved], comparison.entered) == (["F0"], {f"F{ITEM_COUNT}": 3})
    assert save_and_reload(comparison.later, tmp_path).selected_fit.labels.tolist() == [
        2,
        *TRUE_LABELS[1:],
        3,
    ]


def test_table_without_model_columns_raises_error(earlier):
    dataset = make_feature_dataset(VALUES)
    other_analysis = make_clustered_analysis(
        replace(dataset, numeric_data=dataset.numeric_data.add_prefix("other ")),
        k=CLUSTER_COUNT,
        method="kmeans",
    )
    with pytest.raises(TrendtuiError, match="lacks 8 columns"):
        run_comparison(earlier, other_analysis)


def test_recent_move_is_detected_despite_shared_history():
    rng, true_labels = np.random.default_rng(6), np.arange(80) % CLUSTER_COUNT
    labels, is_moved = perturb_labels(true_labels, 0.1, rng)
    past_returns = ReturnGenerator.from_random(CLUSTER_COUNT, 750, rng).sample_returns(true_labels, rng)
    recent_returns = ReturnGenerator.from_random(CLUSTER_COUNT, 200, rng).sample_returns(labels, rng)
    earlier = cluster_stocks(past_returns)
    comparison = run_comparison(earlier, cluster_stocks(np.hstack([past_returns, recent_returns])))
    expected = match_true_labels(earlier.selected_fit.labels, true_labels)[labels]
    assert {move.item: move.later_label for move in comparison.moved} == {
        f"S{row}": expected[row] for row in np.flatnonzero(is_moved)
    }
    assert not run_comparison(
        earlier, cluster_stocks(np.hstack([past_returns, recent_returns[:, :21]]))
    ).moved
    self_comparison = run_comparison(earlier, earlier)
    assert (self_comparison.moved, self_comparison.relabeled, get_events(self_comparison)) == ((), (), {})


def test_later_config_keeps_applicable_options():
    dataset = make_dataset_from_returns(
        ReturnGenerator.from_random(CLUSTER_COUNT, 300, np.random.default_rng(7)).sample_returns(
            np.arange(12) % CLUSTER_COUNT, np.random.default_rng(8)
        )
    )
    earlier = make_analysis(dataset, k=3, seed=4, exclude="S0,S11", to="2020-12-31", **{"from": "2020-02-03"})
    later = replace(
        dataset,
        series=dataset.series.iloc[:, :11],
        numeric_data=dataset.numeric_data[:11],
        text_data=dataset.text_data[:11],
    )
    settings = build_later_config(earlier, apply_options(DEFAULT_CONFIG, {"seed": 9}), later).settings
    assert settings == replace(earlier.config.settings, end=None, exclude=("S0",), seed=9)


def test_moves_of_cluster_majority_are_detected(earlier):
    values, moved_indices = VALUES.copy(), np.flatnonzero(TRUE_LABELS == 0)[:60]
    values[moved_indices] += GENERATOR.centers[1] - GENERATOR.centers[0]
    assert {
        move.item for move in run_comparison(earlier, make_analysis(make_feature_dataset(values))).moved
    } == set(ITEM_IDS[moved_indices])


def test_largest_changes_include_rows_within_cluster():
    values = np.random.default_rng(0).lognormal(size=(300, 5))
    later, max_index = values.copy(), values[:, 2].argmax()
    later[max_index, 2] *= 40
    comparison = run_comparison(
        make_clustered_analysis(make_feature_dataset(values)), make_analysis(make_feature_dataset(later))
    )
    (change,) = comparison.largest_changes
    assert (change.item, change.changes) == (
        f"F{max_index}",
        (FeatureChange("x2", values[max_index, 2], later[max_index, 2]),),
    )


def test_unchanged_rows_are_counted(earlier):
    values = VALUES.copy()
    values[:30, 0] += 0.01
    assert (
        run_comparison(earlier, make_analysis(make_feature_dataset(values))).unchanged_count
        == ITEM_COUNT - 30
    )


def test_cumulative_variance_decline_triggers_refit_advice(earlier):
    """The decline is measured from the original fit, however small it is in each period."""
    analysis, variance_ratios, refit_flags = earlier, [], []
    for scale in np.linspace(1, 0.4, 7):
        values = VALUES - (1 - scale) * (
            GENERATOR.centers[TRUE_LABELS] - GENERATOR.centers[:CLUSTER_COUNT].mean(axis=0)
        )
        comparison = run_comparison(analysis, make_analysis(make_feature_dataset(values)))
        analysis = comparison.later
        variance_ratios = [*variance_ratios, comparison.later_explained_variance_ratio]
        refit_flags = [*refit_flags, comparison.needs_refit]
    assert (
        refit_flags == [ratio < 0.8 * variance_ratios[0] for ratio in variance_ratios]
        and refit_flags[-1]
        and not refit_flags[1]
    )
    refit_comparison = run_comparison(analysis, make_analysis(make_feature_dataset(values)), refit=True)
    assert not refit_comparison.needs_refit and not refit_comparison.later.config.refit
    assert [entry.origin for entry in refit_comparison.later.results.lineage] == [
        "found",
        *["kept"] * 7,
        "refitted",
    ]


def test_inapplicable_name_is_replaced_or_flagged(tmp_path):
    def make_dataset(debt):
        numeric_data = pd.DataFrame(
            {"leverage": np.random.default_rng(0).normal(size=ITEM_COUNT) + debt * (TRUE_LABELS == 1)},
            ITEM_IDS,
        )
        return Dataset(
            "firms",
            "features",
            None,
            numeric_data.assign(age=np.arange(ITEM_COUNT) // CLUSTER_COUNT),
            numeric_data[[]],
        )

    def compare_names(earlier, debt):
        later = make_analysis(make_dataset(debt))
        fit = build_decomposition_from_labels(
            later.preprocessed.matrix, "consensus", earlier.selected_fit.labels, 2
        )
        later = replace_suggested_clustering(
            later,
            ClusteringResult(fit, earlier.results.model_selection.suggested),
            ValidationResult("weak", ("",)),
        )
        comparison = monitoring.compare_periods(
            earlier,
            later,
            get_fitted_model(earlier, earlier.selected_fit).align_items(later),
            TransferredClusters(fit, [], 1, 1),
            "kept",
        )
        reloaded = save_and_reload(comparison.later, tmp_path)
        return (
            get_cluster_name(reloaded, reloaded.selected_fit, label),
            comparison.cluster_changes[label].events,
            len(reloaded.custom_names),
        )

    first = make_clustered_analysis(make_dataset(60), k=2)
    label = first.selected_fit.labels[1]
    assert compare_names(first, 50) == ("High leverage", (), 0)
    assert compare_names(first, -60) == ("Low leverage", ("was called High leverage",), 0)
    renamed_analysis = rename_cluster(first, first.selected_fit, label, "High leverage")
    assert compare_names(renamed_analysis, -60) == (
        "High leverage",
        ("no longer fits the name that you gave it",),
        1,
    )


def test_real_quarters_keep_clusters_and_applicable_names(real_data_directory, tmp_path):
    open_as_of = partial(open_ratings_analysis, real_data_directory, exclude="Binary Rating")
    earlier = ensure_clustered(open_as_of("2014-12"))
    for quarter in pd.period_range("2015Q1", "2016Q4", freq="Q"):
        later = save_and_reload(
            run_comparison(earlier, open_as_of(str(quarter.end_time.date()))).later, tmp_path
        )
        before, after = (
            analysis.preprocessed.dataset.numeric_data.assign(label=analysis.selected_fit.labels)
            for analysis in (earlier, later)
        )
        is_unchanged = (
            before.drop(columns="label").eq(after.loc[before.index].drop(columns="label")).all(axis=1)
        )
        assert is_unchanged.sum() > 100 and before.label[is_unchanged].equals(
            after.label[before.index][is_unchanged]
        )
        assert (
            later.selected_fit.clusters == earlier.selected_fit.clusters and np.mean(after.label < 0) < 0.03
        )
        names = {
            label: get_cluster_name(later, later.selected_fit, label) for label in range(later.selected_fit.k)
        }
        assert filter_applicable_names(later, later.selected_fit, names) == names and not later.custom_names
        earlier = later


def test_against_option_preserves_transferred_clusters(earlier):
    transferred = run_comparison(earlier, make_analysis(make_feature_dataset(VALUES + 0.1))).later
    against_analysis = ensure_clustered(
        open_analysis(apply_options(transferred.config, {"against": "x0"}), earlier=transferred)
    )
    assert (
        against_analysis.results.lineage == transferred.results.lineage
        and against_analysis.selected_fit is transferred.selected_fit
    )


def test_only_distant_unassigned_rows_count_as_moves(earlier):
    values = GENERATOR.sample_rows(TRUE_LABELS, np.random.default_rng(9))
    values[:3] = GENERATOR.centers[CLUSTER_COUNT]
    comparison = run_comparison(earlier, make_analysis(make_feature_dataset(values)))
    assert {move.item: move.later_label for move in comparison.moved} == {"F0": -1, "F1": -1, "F2": -1}


def test_float_formatted_ids_match_integer_ids():
    ids = [str(70_000 + 7 * row) for row in range(ITEM_COUNT)]
    comparison = run_comparison(
        cluster_table(items=[f"{item_id}.0" for item_id in ids]),
        make_analysis(make_feature_dataset(VALUES, ids)),
    )
    assert (comparison.compared_count, comparison.entered, comparison.exited, comparison.moved) == (
        ITEM_COUNT,
        {},
        {},
        (),
    )


def test_extreme_change_with_new_label_counts_as_move(real_data_directory):
    comparison = run_comparison(
        ensure_clustered(open_ratings_analysis(real_data_directory, "2014-12")),
        open_ratings_analysis(real_data_directory, "2015-03"),
    )
    assert comparison.largest_changes[0].item == "CWST" and "CWST" in [move.item for move in comparison.moved]


def test_large_changes_are_never_counted_as_relabeled():
    earlier, later = (DataSource((name,)) for name in ("accounts", "accounts-next"))
    comparison = run_comparison(
        ensure_clustered(open_analysis(AnalysisConfig(earlier))), open_analysis(AnalysisConfig(later))
    )
    changed_items, relabeled_items = (
        {entry.item for entry in entries} for entries in (comparison.largest_changes, comparison.relabeled)
    )
    assert len(comparison.moved) == 16 and not changed_items & relabeled_items


def test_applicable_name_is_retained_after_comparison():
    def cluster_period(margin):
        margins = np.random.default_rng(0).normal(size=ITEM_COUNT) + np.where(TRUE_LABELS == 1, margin, 40)
        numeric_data = pd.DataFrame(
            {"net margin": margins, "age": np.arange(ITEM_COUNT) // CLUSTER_COUNT}, ITEM_IDS
        )
        return make_clustered_analysis(
            Dataset("firms", "features", None, numeric_data, numeric_data[[]]), k=2
        )

    earlier, refitted = cluster_period(2), cluster_period(-2)
    label = earlier.selected_fit.labels[1]
    assert get_cluster_name(refitted, refitted.selected_fit, refitted.selected_fit.labels[1]) == "Loss-making"
    assert run_comparison(earlier, refitted).cluster_changes[label].name == "Low net margin"
