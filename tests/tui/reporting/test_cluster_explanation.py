"""Tests of the pages and tables that present the significant features of a cluster."""

import json

import pytest

from trendtui.engine.config import AnalysisConfig, DataSource, apply_options
from trendtui.engine.labeling.effect_formatting import build_explanation_frame
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_explained
from trendtui.engine.reporting.cluster_detail import build_cluster_page
from trendtui.engine.reporting.terminal.page_layout import PageLines, Viewport

CHURNED_LABEL, UNSUITABLE_LABEL = 0, 4  # two clusters of the simulated `accounts` sample


@pytest.fixture(scope="module")
def accounts():
    analysis = open_analysis(
        apply_options(AnalysisConfig(DataSource(("accounts",))), {"labels": "review_group"})
    )
    return ensure_explained(analysis, analysis.selected_fit)


def render_cluster_page(analysis, label, width, **page_options):
    page = build_cluster_page(analysis, analysis.selected_fit, label, width, **page_options)
    return [line.plain for line in PageLines(page, Viewport(width)).to_list()]


@pytest.mark.parametrize("width", [78, 60])
def test_cluster_page_collapses_insignificant_features(accounts, width):
    lines = render_cluster_page(accounts, CHURNED_LABEL, width)
    text = "\n".join(lines)
    assert lines[0].startswith("High commissions: 79.7 bps against 15.7 bps")
    effect = accounts.get_explanation(accounts.selected_fit).clusters[CHURNED_LABEL].effects[0]
    assert f"{effect.ci[0]:.2f} to {effect.ci[1]:.2f}" in text and "effect" in text
    assert "not significant" in text and "region" not in text and "held-out" not in text
    assert max(map(len, lines)) <= width
    expanded_text = "\n".join(render_cluster_page(accounts, CHURNED_LABEL, width, is_expanded=True))
    assert (
        "region" in expanded_text
        and "effect: How much" in expanded_text
        and "held-out accuracy" in expanded_text
    )


def test_cluster_page_describes_top_interaction(accounts):
    assert "high risk_tolerance with low equity_pct" in " ".join(
        render_cluster_page(accounts, UNSUITABLE_LABEL, 200)
    )


def test_explanation_frame_has_row_per_cluster_and_feature(accounts):
    frame = build_explanation_frame(accounts, accounts.selected_fit).set_index(["group_name", "feature"])
    assert frame.index.is_unique and set(frame.loc["Churned"].index) >= set(
        accounts.preprocessed.features.names
    )
    row = frame.loc["Churned", "turnover_pct"]
    assert row.significant and row.low < row.effect < row.high and row.members > 200 > row.rest
    assert frame.loc["Unsuitable"].query("significant").index.tolist() == ["risk_tolerance × equity_pct"]


def test_explain_command_starts_with_validation_level(run_cli, ratios_path, working_directory):
    labels = "\n".join(f"F{row:03},{'xy'[row // 3 % 2]}" for row in range(5, 150))
    (working_directory / "mine.csv").write_text(f"ticker,label\n{labels}\n")
    options = ("explain", ratios_path, "--labels", "mine.csv", "--order", 1)
    _, output, _ = run_cli(*options)
    assert output.index("Verdict: none") < output.index("members")
    document = json.loads(run_cli(*options, "--against", "desk", "--json")[1])
    assert document["verdict"] == "none" and set(document["against"]) == {"x", "y", "Unassigned"}
    assert [cluster["name"] for cluster in document["clusters"]] == ["x", "y"]
