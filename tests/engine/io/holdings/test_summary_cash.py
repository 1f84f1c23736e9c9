"""Tests that cash outside a statement's positions is counted once, or else raises a question."""

import pytest

from tests.support.io_data import join_diagnostics, write_file
from trendtui.engine.config import ReadOptions
from trendtui.engine.errors import AmbiguousInputError
from trendtui.engine.io import PricingContext, read_accounts, read_holdings

ITEMS = ["AAA", "BBB", "CASH"]  # CASH is a real ticker
USD_RATES = {"USD": 1.0, "EUR": 1.25, "GBP": 1.5}
POSITIONS = "Positions\nSymbol,Quantity,Value\nAAA,50,5000\nBBB,30,3000\n"
HOUSEHOLD = "Positions\nAccount,Symbol,Value\nJoint,AAA,5000\nIRA,BBB,3000\n"
INTERACTIVE_BROKERS = """Statement,Header,Field Name,Field Value
Statement,Data,Title,Activity Statement
Account Information,Header,Field Name,Field Value
Account Information,Data,Account Type,Individual
Account Information,Data,Account Capabilities,Cash
Account Information,Data,Base Currency,{base_currency}
Net Asset Value,Header,Asset Class,Prior Total,Current Long,Current Short,Current Total,Change
Net Asset Value,Data,Cash ,900,{cash},0,{cash},1100
Net Asset Value,Data,Stock,7000,{stock},0,{stock},1000
Net Asset Value,Data,Dividend Accruals,0,12,0,12,12
Net Asset Value,Data,Total,7900,{total},0,{total},2112
Cash Report,Header,Currency Summary,Currency,Total,Securities,Futures,Month to Date,Year to Date
Cash Report,Data,Starting Cash,Base Currency Summary,900,900,0,,
Cash Report,Data,Cash FX Translation Gain/Loss,Base Currency Summary,4,4,0,,
Cash Report,Data,Ending Cash,Base Currency Summary,{cash},{cash},0,,
Cash Report,Data,Ending Settled Cash,Base Currency Summary,1500,1500,0,,
Cash Report,Data,Ending Cash,USD,1500,1500,0,,
Cash Report,Data,Ending Cash,EUR,410,410,0,,
Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity,Mult,Close Price,Value
Open Positions,Data,Summary,Stocks,USD,AAA,50,1,100,5000
Open Positions,Data,Summary,Stocks,USD,BBB,30,1,100,3000
Open Positions,Total,,Stocks,USD,,,,,8000
"""
HARGREAVES_LANSDOWN = """HL Stocks & Shares ISA, , , ,
Client Name:,Mr A Client, , ,
Client Number:,1234567, , ,
Spreadsheet created at,15-01-2024 10:00, , ,

Stock value:,"8,000.00", , ,
Total cash:,"2,000.00", , ,
Amount available to invest:,"1,950.00", , ,
Total value:,"10,000.00", , ,

Code,Stock,Units held,Price (pence),Value (£),Cost (£)
AAA,Alpha plc,500,"1,000.00","5,000.00","4,000.00"
BBB,Bravo plc,300,"1,000.00","3,000.00","2,500.00"
,Totals,,,"8,000.00","6,500.00"
"""


def get_exchange_rate(source, target):
    return USD_RATES[source] / USD_RATES[target] if {source, target} <= USD_RATES.keys() else None


@pytest.fixture
def read_content(tmp_path):
    def read_file(content, currency="", reader=read_holdings, **options):
        pricing = PricingContext(exchange_rate=get_exchange_rate, currency=currency)
        return reader(str(write_file(tmp_path, content)), ITEMS, pricing, ReadOptions(**options))

    return read_file


def list_choices(read_content, content):
    with pytest.raises(AmbiguousInputError, match="--summary-cash") as error:
        read_content(content)
    return [value for value, _ in error.value.choices]


@pytest.mark.parametrize(
    "content",
    [
        INTERACTIVE_BROKERS.format(base_currency="USD", cash=2000, stock=8000, total=10012),
        INTERACTIVE_BROKERS.format(base_currency="EUR", cash=1600, stock=6400, total=8012),
        HARGREAVES_LANSDOWN,
        f"Summary\nAsset Class,Total\nCash,2000\nStock,8000\n\n{POSITIONS}",
        f"{POSITIONS}\nSummary\nAsset Class,Value,% of Account\nCash,2000,20%\nStock,8000,80%\n",
        f'Cash balance,"$2,000.00"\n\n{POSITIONS}',
        f"Summary\nItem,Amount\nCapital cash,1500\nIncome cash,500\nTotal value,10000\n\n{POSITIONS}",
        f"Summary\nItem,Amount\nCash,2000\nCash balance,700\nTotal value,10000\n\n{POSITIONS}",
        f"Summary\nAsset Class,Total\nCash,2000\nStock,8000\n\n{POSITIONS}Cash,,2000\n",
        f"Summary\nAsset Class,Total\nCash,500\nTotal,10000\n\n{POSITIONS}SPAXX,,1500\n",
        f"Cash available to trade,1200\n\n{POSITIONS}Cash,,2000\n",
    ],
    ids=[
        "Interactive Brokers",
        "other base currency",
        "Hargreaves Lansdown",
        "summary table",
        "with percentages",
        "preamble",
        "total confirms sum",
        "total confirms one",
        "also in positions",
        "beside money market fund",
        "available part",
    ],
)
def test_unambiguous_cash_is_counted_once(read_content, content):
    holdings = read_content(content)
    assert (holdings.value, holdings.cash) == pytest.approx((10_000, 0.2))
    assert "ash" not in join_diagnostics(holdings, "skipped")


def test_cash_is_converted_with_positions(read_content):
    holdings = read_content(HARGREAVES_LANSDOWN, currency="USD")
    assert (holdings.value, holdings.cash) == pytest.approx((15_000, 0.2))
    assert "Total cash (2,000.00)" in join_diagnostics(holdings, "read")


def test_negative_balance_is_borrowed(read_content):
    assert read_content(f"Summary\nAsset Class,Total\nCash,-1000\nStock,8000\n\n{POSITIONS}").value == 7000


@pytest.mark.parametrize(("choice", "cash"), [("summary / cash", 2000), ("all", 2700), ("none", 0)])
def test_conflicting_balances_require_choice(read_content, choice, cash):
    content = f"Summary\nItem,Amount\nCash,2000\nCash balance,700\n\n{POSITIONS}"
    assert list_choices(read_content, content) == ["Summary / Cash", "Summary / Cash balance", "all", "none"]
    assert read_content(content, summary_cash=choice).value == 8000 + cash


@pytest.mark.parametrize(
    "summary",
    [
        "Summary\nItem,Amount\nCash,2000\nTotal value,50000",
        "Ledger\nDate,Type,Amount\n2024-01-15,Cash,2000\n2024-01-16,Wire,300",
    ],
    ids=["other positions", "dated row"],
)
def test_unconfirmed_balance_requires_choice(read_content, summary):
    assert len(list_choices(read_content, f"{POSITIONS}\n{summary}\n")) == 2


def test_balance_without_exchange_rate_requires_choice(read_content):
    content = INTERACTIVE_BROKERS.format(base_currency="CHF", cash=1800, stock=7200, total=9012)
    with pytest.raises(AmbiguousInputError, match=r"1,800\.00 CHF, add its exchange rate"):
        read_content(content)
    assert read_content(content, summary_cash="Cash Report / Ending Cash").value == 10_012.5


@pytest.mark.parametrize(
    "table", ["Target\nAsset Class,Value\nCash,2000\nStock,6000", "Activity\nType,Amount\nCash,20\nFee,3"]
)
def test_targets_and_transactions_are_not_cash(read_content, table):
    assert read_content(f"{POSITIONS}\n{table}\n").value == 8000


def test_cash_beside_weights_is_reported(read_content):
    holdings = read_content(
        "Summary\nItem,Amount\nCash,70\nStock,800\n\nPositions\nSymbol,Weight\nAAA,60%\nBBB,40%"
    )
    assert not holdings.cash and "Cash is not counted" in join_diagnostics(holdings, "skipped")


@pytest.mark.parametrize(
    "summary",
    [
        "Account,Cash,Total\nJoint,1500,6500\nIRA,500,3500\nTotal,2000,10000",
        "Account,Asset Class,Value\nJoint,Cash,1500\nIRA,Cash,500",
    ],
)
def test_cash_is_assigned_to_named_accounts(read_content, summary):
    content = f"Summary\n{summary}\n\n{HOUSEHOLD}"
    assert read_content(content).cash_by_account == {"Joint": 1500, "IRA": 500}
    accounts = read_content(content, reader=read_accounts)
    assert {name: holdings.value for name, holdings in accounts.items()} == {"Joint": 6500, "IRA": 3500}


def test_household_balance_requires_account(read_content):
    content = f"Summary\nAsset Class,Total\nCash,2000\nStock,8000\n\n{HOUSEHOLD}"
    choices = list_choices(read_content, content)
    assert choices == ["Summary / Cash in Joint", "Summary / Cash in IRA", "none"]
    assert read_content(content, summary_cash=choices[1]).cash_by_account == {"Joint": 0, "IRA": 2000}
    accounts = read_content(content, reader=read_accounts, summary_cash=choices[1])
    assert [holdings.value for holdings in accounts.values()] == [5000, 5000]
