"""Tests of the two pages that an adviser sends to a client, and of the full report that follows them."""

import re
from html import unescape
from pathlib import Path

import pytest

import trendtui
from tests.support.portfolio_data import CONCENTRATED_TICKERS, OTHER_CLUSTER_TICKERS, PRICES
from trendtui.engine.reporting.portfolio import mask_account_names

JOINT, ROTH = "Joint 5521-88731", "Roth IRA Z38104455"
LARGEST, ROTH_ONLY = CONCENTRATED_TICKERS[0], OTHER_CLUSTER_TICKERS[0]


@pytest.fixture(scope="module")
def study():
    return trendtui.analyze(PRICES.rename(columns={"FUND": "SPY"}), k=4)


@pytest.fixture(autouse=True)
def write_statement(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        "Account,Symbol,Market Value,Cost Basis",
        f"{JOINT},{LARGEST},100000,40000",
        f"{JOINT},{CONCENTRATED_TICKERS[1]},30000,20000",
        f"{JOINT},SPY,40000,30000",
        f"{JOINT},Cash,10000,",
        f"{ROTH},{ROTH_ONLY},20000,15000",
    ]
    Path("statement.csv").write_text("\n".join(rows))


def render_report_text(study, **options):
    study.report("report.html", holdings="statement.csv", force=True, **options)
    body = Path("report.html").read_text().partition("<h1>")[2]
    return " ".join(unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", body)).split())


def test_pages_state_holdings_allocation_and_benchmark(study):
    text = render_report_text(study, brief=True, note="Let us talk on <Tuesday>.")
    risk_share = study.portfolio(holdings="statement.csv").holdings.loc[LARGEST, "risk_share"]
    assert f"{LARGEST} is 50% of the portfolio and {risk_share:.0%} of its risk" in text
    assert f"{LARGEST} 100,000 50.0% {risk_share:.1%}" in text and "SPY (fund) 40,000" in text
    assert "stocks 75.0% (150,000), funds 20.0% (40,000), cash 5.0% (10,000)" in text
    assert "Your beta to SPY is" in text and "the fall SPY your portfolio" in text
    assert text.index("Let us talk on <Tuesday>.") < text.index("What you hold")
    assert re.search(rf"Joint …8731 sell {LARGEST} [\d,]+ [\d.,]+ [\d.,]+ [\d.,]+", text)
    assert "is not investment or tax advice" in text


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"turnover": 0},
        {"target_risk": 0.01, "max_gains": 100},
        {"deposit": 5000, "deposit_account": "roth", "tax_exempt": ["roth"]},
        {"buy": {f"roth:{ROTH_ONLY}": 9000}, "max_weight": 0.1},
    ],
)
def test_pages_have_no_provenance_or_account_numbers(study, options):
    text = render_report_text(study, brief=True, **options)
    assert not re.search(r"--[a-z]|trendtui|SHA-256|[0-9a-f]{16}|\.csv|88731|38104455", text)


def test_pages_omit_tickers_of_other_accounts(study):
    text = render_report_text(study, brief=True, account="joint", keep=[ROTH_ONLY], never=[ROTH_ONLY])
    assert "Joint …8731" in text and ROTH_ONLY not in text and "Roth" not in text


def test_full_report_has_provenance_and_only_client_securities(study):
    text = render_report_text(study)
    result = study.portfolio(holdings="statement.csv")
    client_pages, details = text.split("Your holdings and the trades in full")
    assert "SHA-256" not in client_pages and "SHA-256" in details and "trendtui report" in details
    assert "The backtest" in details and not re.search("Ward|k-means|random groups", text)
    trend_names = " ".join(group["name"] for group in result.details["groups"])
    other_tickers = set(PRICES) - {
        *result.holdings.index,
        *result.trades["item"],
        *re.findall(r"\w+", trend_names),
    }
    assert not other_tickers & set(re.findall(r"\w+", text))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Individual X12345678", "U1234567", "12345"], ["Individual …5678", "…4567", "…345"]),
        (["401k 2019", "529 plan", ""], ["401k 2019", "529 plan", ""]),
        (["DE89 3704 0044 0532 0130 00"], ["…3000"]),
        (["IRA 111-20001", "IRA 222-20001"], ["IRA …0001 (1)", "IRA …0001 (2)"]),
    ],
)
def test_mask_account_names(names, expected):
    assert list(mask_account_names(names).values()) == expected
