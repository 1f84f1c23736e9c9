"""Tests of the page builders behind the overview screen, without the app."""

import gc
import re
import weakref
from dataclasses import replace

import numpy as np
import pytest

from trendtui.engine.analysis import AnalysisResults, hash_labels
from trendtui.engine.clustering.cluster_metrics import compute_cluster_growth
from trendtui.engine.clustering.clustering_results import ValidationResult
from trendtui.engine.clustering.persistence import compute_persistence_ranges
from trendtui.engine.config import FACTORIZATIONS, AnalysisConfig, ClusteringKey, DataSource, apply_options
from trendtui.engine.decomposition.fit_result import Decomposition
from trendtui.engine.labeling.cluster_names import get_cluster_name, rename_cluster
from trendtui.engine.pipeline import stages
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.portfolio import review_holdings
from trendtui.engine.preprocessing.panel import Panel
from trendtui.engine.reporting import (
    cluster_persistence,
    drilldown,
    feature_charts,
    fit_summary,
    growth_charts,
    item_rows,
    loading_tables,
    trend_charts,
    validation_summary,
)
from trendtui.engine.reporting.blocks import Chart, Paragraph, Trace, to_span
from trendtui.engine.reporting.item_grid import ItemGrid
from trendtui.engine.reporting.outline import ClusterOutline
from trendtui.engine.reporting.result_summary import build_result_summary
from trendtui.engine.reporting.terminal.page_layout import PageLines, Viewport


def get_summary_text(*arguments):
    return "".join(to_span(part).text for part in build_result_summary(*arguments).parts)


def open_with_options(data, **options):
    return open_analysis(apply_options(AnalysisConfig(DataSource((data,))), options))


def make_fit(labels, observation_count=1):
    """Return a k-means `Decomposition` with these `labels`, and zeros for its centroids."""
    labels = np.array(labels)
    k = int(labels.max()) + 1
    return Decomposition(
        "kmeans", k, np.eye(k)[labels], np.zeros((k, observation_count)), labels, 0.0, np.zeros(0), True
    )


def attach_fit(analysis, labels, level=None):
    """Return `analysis` with a clustering by `labels`, and that fit. `level` is "strong", "weak", "none" or None."""
    fit = make_fit(labels, analysis.preprocessed.matrix.shape[1])
    validations = {hash_labels(fit.labels): ValidationResult(level, ("Because.",))} if level else {}
    return replace(analysis, results=AnalysisResults((fit,), validations=validations)), fit


def render_lines(*page, width=76, height=16):
    return [line.plain for line in PageLines(page, Viewport(width, height)).to_list()]


def build_expanded_table(analysis, fit, breakdown=None):
    """Return the outline of the clusters with every member listed. `breakdown` adds the holdings' risks."""
    outline = ClusterOutline(analysis, fit, breakdown, set(fit.labels.tolist()))
    return outline.build_table(
        outline.list_visible_rows(outline.sort_labels(), item_rows.get_cluster_order(analysis, fit))
    )


@pytest.fixture
def stocks(prices_path):
    return open_with_options(prices_path, info="info.csv", holdings="mine.csv", k="4")


@pytest.mark.parametrize(
    ("level", "expected_prefix"),
    [
        ("strong", "3 groups that hold up in tests: "),
        ("weak", "3 groups, to be taken as tentative: "),
        ("none", "3 groups that could be chance. Do not act"),
        (None, "3 groups so far, not yet tested: "),
    ],
)
def test_summary_headline_matches_validation_level(stocks, level, expected_prefix):
    analysis, fit = attach_fit(stocks, np.arange(60) % 3, level)
    assert get_summary_text(analysis, fit).startswith(expected_prefix)
    holdings_text = get_summary_text(analysis, fit, review_holdings(analysis, fit))
    assert "of it comes from" in holdings_text and "leaves out 1 holding (10.0% by weight)" in holdings_text
    assert holdings_text.startswith("Your volatility" if level == "strong" else expected_prefix[:20])
    assert ("do not rely on their shares" in holdings_text) == (level == "none")


def test_summary_lists_all_names_in_label_order(stocks):
    analysis, fit = attach_fit(stocks, [0] * 10 + [1] * 50, "strong")
    analysis = rename_cluster(rename_cluster(analysis, fit, 0, "Few"), fit, 1, "Many")
    assert get_summary_text(analysis, fit) == "2 groups that hold up in tests: Few, Many."


def test_summary_truncates_to_largest_clusters(stocks):
    analysis, fit = attach_fit(stocks, [*range(20), *[7] * 38, -1, -1], "strong")
    text = get_summary_text(rename_cluster(analysis, fit, 7, "Chips"), fit)
    assert text.startswith("20 groups that hold up in tests: Chips")
    assert text.endswith(" more. 2 of 60 are in no group.")
    assert get_summary_text(*attach_fit(stocks, [0] * 60)).startswith("No groups")


def test_persistence_ranges_classify_merges_and_splits():
    fit_k3 = make_fit([0] * 10 + [1] * 10 + [2] * 10)
    fit_k2 = make_fit([0] * 10 + [1] * 10 + [0] * 10)
    fit_k4 = make_fit([0] * 9 + [1] + [1] * 6 + [3] * 4 + [-1] * 10)
    ranges = compute_persistence_ranges(fit_k3, (fit_k2, fit_k3, fit_k4))
    assert list(ranges.values()) == [
        (3, 4, ("joins", 2, 2), None),
        (2, 3, None, ("splits", 4, -1)),
        (3, 3, ("joins", 2, 0), ("dissolves", 4, -1)),
    ]
    assert [
        cluster_persistence.draw_persistence_range(persistence, 3, (2, 3, 4))
        for persistence in ranges.values()
    ] == [
        "  3●━━4",
        "2━━●3 splits",
        "  3● dissolves",
    ]


def test_outline_sorts_by_risk_and_marks_holdings(stocks):
    analysis, fit = attach_fit(stocks, [2, 2, 2, 1, *[0] * 50, 1, 1, 2, 2, -1, -1])
    breakdown = review_holdings(analysis, fit).breakdown_before
    header, *rows = render_lines(ClusterOutline(analysis, fit, breakdown).build_table())
    riskiest_first = ["ABC"[exposure.label] for exposure in breakdown.trend_exposures]
    assert "your risk" in header and [row[2] for row in rows] == [*riskiest_first, "U"]
    assert f" {breakdown.trend_exposures[0].risk_share:.0%} █" in " ".join(rows[0].split())
    assert rows[-1].split()[1:3] == ["Unassigned", "2"]
    marked_items = [
        line.split()[1]
        for line in render_lines(build_expanded_table(analysis, fit, breakdown))
        if "◆" in line
    ]
    assert marked_items == [
        *sorted(analysis.preprocessed.items[:3], key=breakdown.risk_by_item.get)[::-1],
        analysis.preprocessed.items[3],
    ]


def test_long_ticker_is_never_truncated(working_directory):
    items = [f"T{number}" for number in range(3000)]
    items[1501] = "XS0123456789 Corp Series 2031 B"
    rows = (f"{item},Company of {item},{index % 7},{index % 11}" for index, item in enumerate(items))
    (working_directory / "long.csv").write_text("\n".join(["ticker,name,a,b", *rows]))
    analysis, fit = attach_fit(open_with_options("long.csv"), np.arange(3000) % 3)
    outline = ClusterOutline(analysis, fit, None, {1})
    for table in (
        outline.build_table(np.array([1501])),
        ItemGrid(analysis, ClusteringKey("kmeans", 3)).build_table([1501], 44)[0],
        loading_tables.build_loading_heatmap(analysis, fit, [1501]),
    ):
        assert items[1501] in render_lines(table, width=44)[1]


def test_user_labels_are_displayed_verbatim(ratios_path):
    analysis = stages.ensure_clustered(open_with_options(ratios_path, labels="desk"))
    fit = analysis.selected_fit
    assert [row.split()[1] for row in render_lines(ClusterOutline(analysis, fit).build_table())[1:]] == [
        "[/west]",
        "north",
        "south",
    ]
    table, _ = ItemGrid(analysis, fit.clustering_key).build_table([6], 76)
    assert render_lines(table)[1].split()[:3] == ["F006", "north", "│"]
    assert get_summary_text(analysis, fit).startswith("Your 3 groups hold up")


def test_search_ranks_exact_ticker_first(ratios_path):
    preprocessed = open_with_options(ratios_path).preprocessed
    preprocessed = replace(preprocessed, items=("F0100", "XF010", *preprocessed.items[2:]))
    row_order = item_rows.search_items(preprocessed, np.arange(150), " f010 ")
    assert row_order.tolist() == [10, 0, 1]


def test_cluster_growth_is_equal_weighted_buy_and_hold():
    prices = np.array([[10, 20, 40], [50, 50, 25], [1, 3, 2], [7, 70, 700]])
    panel = Panel(tuple("abcd"), np.arange(3).astype("datetime64[D]"), np.log(prices), 252)
    growth = compute_cluster_growth(panel, np.array([0, 0, 1, -1]))
    assert list(growth) == [0, 1]
    assert growth[0] == pytest.approx([100, 150, 225]) and growth[1] == pytest.approx([100, 300, 200])


def test_smallest_cluster_is_highlighted_when_selected(stocks):
    analysis, fit = attach_fit(stocks, [19, *(np.arange(59) % 19)])
    chart = growth_charts.build_growth_chart(
        rename_cluster(analysis, fit, 19, "Lone"), fit, selected_label=19
    )
    assert [trace.name for trace in chart.traces if not trace.is_faint] == ["T Lone"]
    text = "\n".join(render_lines(chart, height=10))
    assert "growth of 100" in text and "12 of 20" in text and "◂T Lone" in text


def test_log_scale_spaces_equal_ratios_equally():
    chart = Chart("Growth", [Trace("a", np.arange(5), 10.0 ** np.arange(5), "group0")], is_log_scale=True)
    ticks = {line.split("┤")[0].strip(): row for row, line in enumerate(render_lines(chart)) if "┤" in line}
    assert ticks["10"] - ticks["100"] == ticks["100"] - ticks["1000"] == 3


def test_cross_section_axes_show_feature_names(ratios_path):
    analysis, fit = attach_fit(open_with_options(ratios_path), np.arange(150) % 3)
    header, *rows = render_lines(
        feature_charts.build_profile_table(analysis, fit, selected_label=1, max_features=3)
    )
    assert header.split() == ["feature", "A", "[B]", "C"]
    median = np.median(analysis.dataset.numeric_data["=1+1"].to_numpy()[2::3])
    assert next(row for row in rows if row.startswith("=1+1")).endswith(f"▲▲ {median:.2f}")
    assert {row.split()[0] for row in rows} == {"margin", "<b>R&D</b>", "=1+1"}
    chart = trend_charts.build_pca_chart(analysis, fit)
    assert all(
        any(name in label for name in ("margin", "R&D", "=1+1")) for label in (chart.x_label, chart.y_label)
    )
    assert any(
        line.startswith("margin [/yr]")
        for line in render_lines(*fit_summary.build_reconstruction_page(analysis, fit, 0))
    )


def test_plotted_error_matches_reported_error(stocks):
    analysis = stages.ensure_k_sweep_fitted(stocks)
    for method in FACTORIZATIONS:
        fit = analysis.results.get_fit(ClusteringKey(method, 4))
        chart, status = fit_summary.build_convergence_page(analysis, fit)
        assert f"final error {chart.traces[0].y[-1]:,.2f}" in render_lines(status)[0]
    chart, status = fit_summary.build_convergence_page(
        analysis, analysis.results.get_fit(ClusteringKey("consensus", 4))
    )
    assert all(f"{trace.name} {trace.y[-1]:,.2f}" in render_lines(status)[0] for trace in chart.traces)


def test_forty_cluster_outline_fits_narrow_terminal(prices_path):
    sweep = tuple(make_fit(np.arange(60) % k) for k in range(2, 41))
    analysis = replace(
        open_with_options(prices_path, k="2-40", method="kmeans"),
        results=AnalysisResults(sweep, is_sweep_complete=True),
    )
    fit = analysis.results.get_fit(ClusteringKey("kmeans", 30))
    header, *rows = render_lines(ClusterOutline(analysis, fit).build_table())
    assert "holds for k" in header and all("30●" in row or "●30" in row for row in rows)
    assert max(map(len, rows)) <= 76
    assert all(get_cluster_name(analysis, fit, label) in row for label, row in enumerate(rows))


def test_outline_marks_item_with_extreme_value(working_directory):
    values = np.random.default_rng(0).normal(size=(300, 3))
    values[7, 1] = 5000
    rows = (f"F{index},{a},{b},{c}" for index, (a, b, c) in enumerate(values))
    (working_directory / "extreme_values.csv").write_text("\n".join(["ticker,a,b,c", *rows]))
    lines = render_lines(
        build_expanded_table(*attach_fit(open_with_options("extreme_values.csv"), np.arange(300) % 2))
    )
    assert [line.split()[:4] for line in lines if "!" in line] == [["!", "F7", "(wild", "value)"]]


def test_clipped_line_never_truncates_number():
    line = Paragraph("42 of 4,800 stocks", is_clipped=True)
    assert [render_lines(line, width=width)[0] for width in (9, 12, 18)] == [
        "42 of…",
        "42 of 4,800…",
        "42 of 4,800 stocks",
    ]


def test_item_explanation_uses_model_probabilities(ratios_path):
    analysis = open_with_options(ratios_path)
    fit = make_fit(np.arange(len(analysis.preprocessed.items)) % 3)
    probabilities = np.eye(3)[fit.labels]
    probabilities[0] = 0.6, 0.1, 0.3
    text = " ".join(
        render_lines(
            *drilldown.build_item_explanation_page(
                analysis, replace(fit, model_memberships=probabilities), 0
            ),
            width=200,
        )
    )
    assert re.search(r"is in A .* \(60% likely\), or else C .* \(30% likely\)", text)


def test_unassigned_item_shows_nearest_cluster(ratios_path):
    analysis = open_with_options(ratios_path)
    labels = np.arange(len(analysis.preprocessed.items)) % 3
    fit = replace(make_fit(labels), labels=np.r_[-1, labels[1:]])
    assert re.search(
        "is in no group, or else [ABC]",
        " ".join(render_lines(*drilldown.build_item_explanation_page(analysis, fit, 0), width=200)),
    )


@pytest.mark.parametrize("path_fixture", ["prices_path", "ratios_path"])
def test_page_caches_are_released_with_analysis(path_fixture, request):
    analysis = open_with_options(request.getfixturevalue(path_fixture))
    analysis, fit = attach_fit(analysis, np.arange(len(analysis.preprocessed.items)) % 3)
    trend_charts.build_trends_page(analysis, fit)
    rows = item_rows.search_items(analysis.preprocessed, item_rows.get_cluster_order(analysis, fit), "1")
    ItemGrid(analysis, fit.clustering_key).build_table(rows, 76)
    drilldown.build_item_explanation_page(analysis, fit, 0)
    loading_tables.build_loading_heatmap(analysis, fit, [0])
    cluster_persistence.get_persistence_ranges(analysis, fit)
    references = weakref.ref(analysis.preprocessed), weakref.ref(fit)
    del analysis, fit
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_table_verdict_lists_columns_once(ratios_path):
    analysis = stages.ensure_clustered(open_with_options(ratios_path))
    page = validation_summary.build_validation_page(analysis, analysis.selected_fit)
    summary, *bullets = render_lines(*page, width=400)
    assert "Grouped on" in summary and bullets and not any("Grouped on" in bullet for bullet in bullets)


def test_legacy_second_reason_stays_a_bullet(ratios_path):
    analysis, fit = attach_fit(open_with_options(ratios_path), np.arange(150) % 3)
    validations = {hash_labels(fit.labels): ValidationResult("strong", ("Conclusion.", "Evidence."))}
    legacy_entry = replace(analysis.create_lineage_entry("found"), date=None)  # as in formats 1 and 2
    analysis = analysis.merge_results(AnalysisResults(validations=validations, lineage=(legacy_entry,)))
    summary, bullet = render_lines(*validation_summary.build_validation_page(analysis, fit))
    assert summary.endswith("Conclusion.") and bullet == "• Evidence."
