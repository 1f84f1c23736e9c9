"""Tests of the Python API's result classes, at run time and under mypy."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import trendtui
from tests.support.fake_yahoo import install_fake_yahoo
from trendtui.engine import api
from trendtui.samples.market import simulate_market

PROJECT_ROOT = Path(__file__).parents[3]
MARKET = simulate_market(stock_count=36, day_count=400, cluster_count=3, seed=2)
HOLDINGS = dict.fromkeys(MARKET.prices.columns[:4], 0.25)
ACCOUNTS = pd.DataFrame(
    {"Account": ["Joint"] * 3 + ["Trust"] * 3, "Symbol": MARKET.prices.columns[:6], "Market Value": 10_000.0}
)
TYPED_SCRIPT = """\
from typing import assert_type
import trendtui
from trendtui.engine.api import StudyAccounts, StudyHoldingsReview, StudyMisfits, StudyPortfolio

def check(study: trendtui.Study, by_account: bool) -> None:
    assert_type(study.portfolio(capital=1000), StudyPortfolio)
    assert_type(study.portfolio(holdings="a.csv", turnover=0.3), StudyHoldingsReview)
    assert_type(study.portfolio(holdings={"A": 1.0}), StudyHoldingsReview)
    assert_type(study.portfolio(holdings="a.csv", by_account=True), StudyAccounts)
    assert_type(study.portfolio(holdings="a.csv", by_account=True, account="Joint"), StudyHoldingsReview)
    assert_type(study.portfolio(holdings="a.csv", by_account=by_account), StudyPortfolio | StudyAccounts)
    assert_type(study.run("misfits"), StudyMisfits)
    study.portfolio(holdings="a.csv").episodes
    study.portfolio().episodes
    study.portfolio(holdings="a.csv", by_account=True).weights
"""


@pytest.fixture(scope="module")
def study():
    return trendtui.analyze(MARKET.prices, info=MARKET.text_columns, k=3)


@pytest.mark.parametrize(
    ("result_class", "compute"),
    [
        (api.StudyResult, lambda study: study.run("cluster")),
        (api.StudyPortfolio, lambda study: study.portfolio()),
        (api.StudyHoldingsReview, lambda study: study.portfolio(holdings=HOLDINGS)),
        (api.StudyHoldingsReview, lambda study: study.run("portfolio", holdings=HOLDINGS)),
        (
            api.StudyHoldingsReview,
            lambda study: study.portfolio(holdings=ACCOUNTS, by_account=True, account="Joint"),
        ),
        (api.StudyAccounts, lambda study: study.portfolio(holdings=ACCOUNTS, by_account=True)),
        (api.StudyBacktest, lambda study: study.run("backtest", train=200, test=100)),
        (api.StudyComparison, lambda study: study.compare(study)),
        (api.StudyContingency, lambda study: study.against("sector")),
        (api.StudyMisfits, lambda study: study.run("misfits")),
        (api.StudyExplanation, lambda study: study.run("explain")),
        (api.StudyMovers, lambda study: study.run("movers")),
    ],
)
def test_result_has_exactly_its_declared_attributes(study, result_class, compute):
    result = compute(study)
    declared_names = {name for cls in result_class.__mro__ for name in inspect.get_annotations(cls)}
    assert type(result) is result_class
    assert {name for name in vars(result) if not name.startswith("_")} == declared_names


def test_holdings_from_analyze_or_archive_produce_review(tmp_path):
    pd.Series(HOLDINGS, name="weight").to_csv(tmp_path / "holdings.csv", index_label="ticker")
    study = trendtui.analyze(MARKET.prices, k=3, holdings=tmp_path / "holdings.csv")
    study.save(tmp_path / "june.trendtui")
    for review in (study.portfolio(), trendtui.load(tmp_path / "june.trendtui").portfolio()):
        assert isinstance(review, api.StudyHoldingsReview) and set(review.holdings.index) == set(HOLDINGS)


@pytest.mark.parametrize("options", [{"by_account": True}, {"account": "Joint"}])
def test_account_options_require_holdings(study, options):
    with pytest.raises(trendtui.TrendtuiError, match="holdings"):
        study.portfolio(**options)


def test_download_returns_result(monkeypatch, tmp_path, tmp_path_factory):
    install_fake_yahoo(monkeypatch, tmp_path_factory)
    result = trendtui.download(["ALDA", "NOSUCH"], tmp_path / "prices.csv")
    assert result.details["items"] == ["ALDA"] and result.tables["failed"]["ticker"].tolist() == ["NOSUCH"]


def test_mypy_rejects_attributes_of_other_result_kinds(tmp_path):
    package_directory = tmp_path / "trendtui"
    package_directory.mkdir()
    for name in ("__init__.py", "engine", "samples"):
        (package_directory / name).symlink_to(PROJECT_ROOT / name)
    (tmp_path / "script.py").write_text(TYPED_SCRIPT)
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    process = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.findall(r"error: (.*?)  \[", process.stdout) == [
        '"StudyPortfolio" has no attribute "episodes"',
        '"StudyAccounts" has no attribute "weights"',
    ], process.stdout + process.stderr
