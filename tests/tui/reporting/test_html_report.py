"""Tests of the HTML report: it is self-contained, and its embedded command reproduces it."""

import re
import shlex
from datetime import date
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import trendtui
from trendtui.engine.reporting.blocks import Chart, Trace
from trendtui.engine.reporting.html.charts import build_figure
from trendtui.samples.accounts import simulate_accounts
from trendtui.samples.next_period import simulate_next_quarter
from trendtui.tui.cli.main import main


def write_report(*arguments):
    assert main(["report", *arguments, "--out", "first.html", "--force"]) == 0
    return Path("first.html").read_text()


def rerun_embedded_command(html):
    for line in unescape(re.search("(?s)<pre>(.*)</pre>", html)[1]).splitlines():
        assert main([*shlex.split(line)[1:], "--force"]) == 0
    return Path("report.html").read_text()


def assert_in_order(html, *texts):
    positions = [html.index(text) for text in texts]
    assert positions == sorted(positions)


@pytest.fixture
def quarterly_files():
    simulate_accounts().numeric_columns[:300].to_csv("q1.csv")
    simulate_next_quarter().numeric_columns[:300].to_csv("q2.csv")
    assert main(["cluster", "q1.csv", "--names", "B=Watch", "--title", "March", "--save", "q1.trendtui"]) == 0


def test_holdings_report_starts_with_risk_and_trades(prices_path):
    options = "--info info.csv --holdings mine.csv --seed 2 --names A=Chips --title Q&A"
    html = write_report(prices_path, *options.split())
    first_page_texts = [
        "<h1>Q&amp;A",
        f"Written on {date.today()}",
        "Your volatility is",
        "comes from",
        "<svg",
    ]
    assert_in_order(
        html,
        *first_page_texts,
        "<h2>The trades",
        "like the rest: NOPE",
        "<h2>The backtest",
        "Verdict",
        "<pre>",
    )
    assert "Chips" in html and not re.search(r'<script|<link|src=|href="[^#]', html)
    assert rerun_embedded_command(html) == html

    brief_html = write_report(prices_path, *options.split(), "--brief")
    assert brief_html.count('class="fresh"') == 1 and "Appendix" not in brief_html
    assert html.startswith(brief_html[: brief_html.index("</body>")])


@pytest.mark.parametrize("extra_arguments", [[], ["--refit"], ["--names", "A=Idle"]])
def test_comparison_report_shows_lineage_and_is_reproducible(quarterly_files, extra_arguments):
    html = write_report("q2.csv", "--since", "q1.trendtui", "--brief", *extra_arguments)
    sections = [
        "<svg",
        "A rule of thumb",
        "<h2>What changed",
        "<h2>Statistical outliers",
        "behind this report",
    ]
    assert_in_order(html, *sections, ">q1.csv<", ">q2.csv<", "--since q1.trendtui")
    assert "B Watch" in html and "March" not in html
    assert ("found afresh</td>" in html) == ("--refit" in extra_arguments)
    assert rerun_embedded_command(html) == html


def test_data_warnings_appear_on_first_page(quarterly_files):
    simulate_accounts().numeric_columns.iloc[[*range(300), 0]].to_csv("q3.csv")
    assert_in_order(write_report("q3.csv", "--brief"), "<h2>The data", "1 repeated row", 'class="fresh"')


def test_embedded_command_recreates_unsaved_earlier_study(quarterly_files):
    earlier = trendtui.analyze("q1.csv").rename({"A": "Idle"})
    trendtui.analyze("q2.csv").report("first.html", since=earlier, brief=True)
    html = Path("first.html").read_text()
    assert "A Idle" in html and rerun_embedded_command(html).split("<pre>")[0] == html.split("<pre>")[0]


def test_brief_is_not_saved_and_refit_requires_since(quarterly_files, capsys):
    write_report("q1.csv", "--brief", "--save", "kept.trendtui")
    assert not trendtui.load("kept.trendtui")._analysis.config.brief
    assert main(["report", "q1.csv", "--refit", "--out", "r.html"]) == 2
    assert "--since" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["lines", "scatter", "bars"])
@pytest.mark.parametrize("trace_count", [2, 12, 30])
def test_chart_labels_fit_within_figure(kind, trace_count):
    names = [f"W{index} WHOLESALE WAREHOUSES & MORE (WMT, WM)" for index in range(trace_count)]
    x, y = np.arange(5), np.arange(5) + 0.5
    if kind == "bars":
        traces = [Trace(name, np.array(names), np.arange(trace_count), "group0") for name in names[:2]]
    else:
        traces = [Trace(name, x, y + index, "group0") for index, name in enumerate(names)]
    figure = build_figure(Chart("Title", traces, is_scatter=kind == "scatter"))
    bounding_box = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
    assert bounding_box.x0 >= 0 and bounding_box.x1 <= figure.get_figwidth()


def test_study_plot_uses_custom_cluster_names(quarterly_files, prices_path):
    accounts_study, stocks_study = (
        trendtui.load("q1.trendtui"),
        trendtui.analyze(prices_path).rename({"A": "Chips"}),
    )
    assert "B Watch" in [text.get_text() for text in accounts_study.plot().axes[0].get_legend().get_texts()]
    assert (
        len(stocks_study.plot().axes[0].lines) == stocks_study.k
        and "A Chips" in stocks_study.plot()._repr_svg_()
    )


def test_brief_report_shows_outcome_rate_by_cluster():
    firms = simulate_accounts().numeric_columns[:300]
    firms.assign(failed=(firms["cash_pct"].rank(method="first") > 270).astype(int)).to_csv("failed.csv")
    html = write_report("failed.csv", "--against", "failed", "--brief")
    assert_in_order(
        html, "<h2>The outcome by group", "against 10.0% of all", "lift", "<h2>Statistical outliers"
    )


def test_household_report_names_accounts_and_lots(prices_path, market):
    first_item, second_item = market.dataset.items[:2]
    rows = [
        "Account,Symbol,Date Acquired,Quantity,Cost Basis,Value",
        *(f"Joint,{first_item},{year}-03-16,10,500,1000" for year in range(1970, 2015)),
        f"Joint,{second_item},2014-12-05,100,5000,10000",
        "Joint,ZZQX,2014-01-15,50,4000,5000",
        f"IRA,{first_item},2015-02-03,400,2000,40000",
    ]
    Path("household.csv").write_text("\n".join(rows))
    options = f"--holdings household.csv --tax-exempt ira --sell joint:{first_item},ira:{first_item}=50%"
    html = write_report(prices_path, *options.split())
    brief_html, details_html = html.split("Your holdings and the trades in full")
    assert_in_order(
        brief_html, "3 holdings in 2 accounts, and is worth 100,000", "Gains in IRA", "the data lacks"
    )
    assert_in_order(brief_html, "<h2>The trades", ">Joint<", "45 lots", ">IRA<", "200 of 2015-02-03")
    assert_in_order(
        details_html, "The lots that are sold", "1970-03-16", "2014-03-16", "By account", ">exempt<"
    )


def test_report_starts_with_low_coverage(prices_path, market):
    Path("thin.csv").write_text(f"ticker,value\nZZQX,9300\n{market.dataset.items[0]},700\n")
    html = write_report(prices_path, "--holdings", "thin.csv", "--target-risk", "90%", "--brief")
    assert_in_order(html, "The data covers only 7", "is worth 10,000")
    assert "Your volatility" not in html and "No trade is needed" not in html


def test_report_qualifies_risk_without_exchange_rates(prices_path, market):
    first_item, second_item = market.dataset.items[:2]
    rows = ["Symbol,Currency,Value (USD)", f"{first_item},USD,6000", f"{second_item},EUR,4000"]
    Path("foreign.csv").write_text("\n".join(rows))
    html = write_report(prices_path, "--holdings", "foreign.csv", "--currency", "USD", "--brief")
    assert re.search(r"Your volatility is [\d.]+% a year, without the risk of the exchange rate of EUR", html)
