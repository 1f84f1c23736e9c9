"""`--kind performance` turns account values by date into metrics."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from tests.support.account_values import METRICS, MONTH_ENDS, compute_expected_metrics, make_account_values
from tests.support.io_data import join_diagnostics, load_files
from trendtui.engine.config import DataSource, InMemoryInput, ReadOptions
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError
from trendtui.engine.io import read_dataset

ROWS = make_account_values()
EXPECTED = compute_expected_metrics(ROWS)
WARNINGS = ("skipped", "gap", "suspicious", "excluded")


@pytest.fixture
def load(tmp_path):
    def load_rows(rows, as_of=None, kind="performance", index=False, **options):
        rows.to_csv(tmp_path / "values.csv", index=index)
        source = DataSource((str(tmp_path / "values.csv"),), None, ReadOptions(kind=kind, **options))
        return read_dataset(source, as_of=as_of and date.fromisoformat(as_of))

    return load_rows


def assert_metrics_equal(dataset, expected=EXPECTED, atol=1e-8):
    assert sorted(dataset.items) == sorted(expected.index)
    np.testing.assert_allclose(
        dataset.numeric_data.loc[expected.index, expected.columns], expected, atol=atol
    )


def select_rows(account, start="2000", end="2100"):
    return (ROWS["account"] == account) & ROWS["date"].between(start, end)


def pivot_wide(fields):
    return ROWS.pivot(index="date", columns="account", values=fields)


def test_metrics_match_reference_file(real_data_directory):
    dataset = load_files(real_data_directory / "accounts/values.csv.gz", kind="performance")
    expected = pd.read_csv(real_data_directory / "accounts/metrics.csv", index_col=0)
    assert list(dataset.numeric_data) == list(expected.select_dtypes("number"))
    assert_metrics_equal(dataset, expected.select_dtypes("number"), atol=5e-6)


def test_metrics_follow_definitions(load):
    dataset = load(ROWS)
    assert_metrics_equal(dataset)
    assert list(dataset.numeric_data) == [*METRICS, "fee_bps"]
    assert dataset.numeric_data["fee_bps"].tolist() == ROWS.groupby("account")["fee_bps"].last().tolist()
    assert (dataset.latest_date, dataset.id_column) == (date(2024, 12, 31), "account")
    assert dataset.categorical_columns == ("mandate",)
    assert join_diagnostics(dataset, *WARNINGS) == ""


def test_window_follows_as_of_and_months(load):
    dataset = load(ROWS, "2024-07-15", kind=None, months=6)
    assert_metrics_equal(dataset, compute_expected_metrics(ROWS, "2023-12-31", "2024-06-30"))
    assert dataset.performance_options == {"kind": "performance", "months": "6"}


def test_as_of_equals_truncated_file(load):
    pd.testing.assert_frame_equal(
        load(ROWS, "2024-03-31").numeric_data,
        load(ROWS[ROWS["date"] <= "2024-03-31"]).numeric_data,
        check_exact=True,
    )


def test_dated_table_lists_complete_windows(load):
    table = load(ROWS, "2024-03-31").dated_table
    assert table.dates == tuple(MONTH_ENDS[12:].date)
    assert_metrics_equal(table.build_dataset(None))


@pytest.mark.parametrize(
    ("frequency", "start", "periods_per_year"),
    [
        ("B", "2023-12-29", 252),
        ("W-FRI", "2023-12-29", 52),
        ("BME", "2023-12-29", 12),
        ("QE", "2023-12-31", 4),
    ],
)
def test_frequency_sets_annualization(load, frequency, start, periods_per_year):
    rows = make_account_values(pd.date_range("2022-12-01", "2024-12-31", freq=frequency), 4, 0.05)
    assert_metrics_equal(load(rows), compute_expected_metrics(rows, start, periods_per_year=periods_per_year))


VARIANTS = {
    "shuffled": lambda: ROWS.sample(frac=1, random_state=0),
    "empty flows": lambda: ROWS.assign(net_flow=ROWS["net_flow"].replace(0, np.nan)),
    "repeated rows": lambda: pd.concat([ROWS, ROWS[::7]]),
    "month labels": lambda: ROWS.assign(date=ROWS["date"].dt.strftime("%Y-%m")),
    "next business day": lambda: ROWS.assign(date=ROWS["date"] + pd.offsets.BDay(0)),
    "year and month": lambda: ROWS.assign(year=ROWS["date"].dt.year, month=ROWS["date"].dt.month).drop(
        columns="date"
    ),
    "other headers": lambda: ROWS.set_axis(
        [
            "Portfolio ID",
            "As of",
            "Ending Market Value (USD)",
            "Net Contributions",
            "BM Level",
            "Fee",
            "Type",
        ],
        axis=1,
    ),
    "German headers": lambda: ROWS.set_axis(
        ["Depot", "Stichtag", "Depotwert", "Mittelfluss", "Vergleichsindex", "Gebühr", "Mandat"], axis=1
    ),
    "deposits and withdrawals": lambda: ROWS.assign(
        deposits=ROWS["net_flow"].clip(lower=0), withdrawals=-ROWS["net_flow"].clip(upper=0)
    ).drop(columns="net_flow"),
    "opening value": lambda: ROWS.assign(**{"beginning value": ROWS.groupby("account")["value"].shift()}),
    "name on first row": lambda: ROWS.assign(account=ROWS["account"].mask(ROWS["account"].duplicated(), "")),
    "row per field": lambda: ROWS.drop(columns="mandate").melt(
        ["account", "date"], var_name="field", value_name="x"
    ),
    "benchmark as account": lambda: pd.concat(
        [
            ROWS,
            ROWS[select_rows("A00")].assign(account="Benchmark", value=lambda rows: rows["benchmark_value"]),
        ]
    ).drop(columns="benchmark_value"),
    "benchmark returns": lambda: ROWS.assign(
        benchmark_return=100 * ROWS.groupby("account")["benchmark_value"].pct_change()
    ).drop(columns="benchmark_value"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_variant_gives_same_metrics(load, variant):
    dataset = load(VARIANTS[variant]())
    assert_metrics_equal(dataset)
    assert join_diagnostics(dataset, "suspicious", "excluded") == ""


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "row per field"])
def test_account_values_are_offered(load, variant):
    with pytest.raises(AmbiguousInputError, match="--kind performance") as error:
        load(VARIANTS[variant](), kind=None)
    assert (error.value.option, error.value.choices[0][0]) == ("kind", "performance")


def test_values_without_flows_are_offered(load):
    with pytest.raises(AmbiguousInputError, match="--kind performance"):
        load(ROWS[["account", "date", "value", "fee_bps"]], kind=None)


def test_wide_values_with_flows_are_offered(load):
    with pytest.raises(AmbiguousInputError, match="--kind performance"):
        load(pivot_wide(["value", "net_flow"]), kind=None, index=True)


def test_bare_values_stay_prices_with_warning(load):
    for dataset in (
        load(ROWS[["account", "date", "value"]], kind=None),
        load(pivot_wide("value").T, kind=None, index=True),
    ):
        assert dataset.kind == "prices"
        assert "--kind performance" in join_diagnostics(dataset, "suspicious")


def test_kind_features_keeps_latest_rows(load):
    assert list(load(ROWS, kind="features").numeric_data) == [
        "value",
        "net_flow",
        "benchmark_value",
        "fee_bps",
    ]


def test_company_fundamentals_are_not_offered(load):
    rows = ROWS.rename(columns={"account": "company", "value": "market value", "net_flow": "cash flow"})
    assert "cash flow" in load(rows.drop(columns="benchmark_value"), kind=None).numeric_data


def test_single_date_is_not_offered(load):
    assert "value" in load(ROWS[ROWS["date"] == "2024-12-31"], kind=None).numeric_data


def test_wide_table_with_two_header_rows(load):
    assert_metrics_equal(load(pivot_wide(["value", "net_flow", "benchmark_value", "fee_bps"]), index=True))


def test_wide_table_with_shared_benchmark(load):
    wide = pd.concat([pivot_wide("value"), pivot_wide("net_flow").add_suffix(" flow")], axis=1)
    wide["S&P 500"] = pivot_wide("benchmark_value")["A00"]
    assert_metrics_equal(load(wide, index=True, benchmark_column="S&P 500"))


def test_dates_across_the_top(load):
    rows = make_account_values(flow_probability=0)
    dataset = load(rows.pivot(index="account", columns="date", values="value"), index=True)
    assert_metrics_equal(dataset, compute_expected_metrics(rows)[["return", "max_drawdown"]])
    assert "deposits count as gains" in join_diagnostics(dataset, "suspicious")


@pytest.mark.parametrize("key", ["date", "account"])
def test_directory_with_file_per_key(tmp_path, key):
    (tmp_path / "values").mkdir()
    for name, rows in ROWS.astype({"date": str}).groupby(key):
        rows.drop(columns=key).to_csv(tmp_path / "values" / f"{name}.csv", index=False)
    assert_metrics_equal(load_files(tmp_path / "values", kind="performance"))
    with pytest.raises(AmbiguousInputError, match="--kind performance"):
        load_files(tmp_path / "values")


def test_data_frame_is_read():
    assert_metrics_equal(
        load_files(InMemoryInput("frame", ROWS.set_index(["account", "date"])), kind="performance")
    )


def test_mid_month_flow_rows_are_linked(load):
    """Each flow happens on the 15th, before the month's return."""
    previous = ROWS.groupby("account")[["value", "benchmark_value"]].shift()
    growth = (ROWS["value"] - ROWS["net_flow"]) / previous["value"]
    flow_rows = ROWS.assign(
        date=ROWS["date"] - pd.Timedelta(days=15),
        value=ROWS["value"] / growth,
        net_flow=ROWS["net_flow"] / growth,
        benchmark_value=previous["benchmark_value"],
    )
    assert_metrics_equal(
        load(pd.concat([ROWS.assign(net_flow=0), flow_rows[ROWS["net_flow"] != 0].dropna()]))
    )


def test_flow_on_row_without_value_joins_next_value(load):
    flow_rows = ROWS.loc[ROWS["net_flow"] != 0, ["account", "date", "net_flow"]]
    flow_rows["date"] -= pd.Timedelta(days=10)
    assert_metrics_equal(load(pd.concat([ROWS.assign(net_flow=np.nan), flow_rows])))


def test_short_history_is_named_without_metrics(load):
    dataset = load(ROWS[~select_rows("A03", end="2024-05-31")])
    assert dataset.numeric_data.loc["A03", METRICS].isna().all()
    assert dataset.numeric_data.loc["A03", "fee_bps"] > 0
    assert "too short for --months, with no value on 2023-12-31: A03 (from 2024-06-30)" in join_diagnostics(
        dataset, "gap"
    )


def test_short_file_names_longest_window(load):
    with pytest.raises(TrendtuiError, match="Pass --months 11"):
        load(ROWS[ROWS["date"] > "2024-01-01"])
    with pytest.raises(TrendtuiError, match="the first ends on 2023-12-31"):
        load(ROWS, "2023-06-30")


def test_window_must_fit_quarters(load):
    with pytest.raises(TrendtuiError, match="multiple of 3"):
        load(ROWS[ROWS["date"].dt.is_quarter_end], months=4, flow_column="none")


@pytest.mark.parametrize("has_zero_rows", [False, True])
def test_closed_account_is_left_out(load, has_zero_rows):
    is_closed = select_rows("A05", "2024-09-01")
    rows = ROWS.assign(value=ROWS["value"].mask(is_closed, 0)) if has_zero_rows else ROWS[~is_closed]
    dataset = load(rows)
    assert_metrics_equal(dataset, EXPECTED.drop("A05"))
    assert "A05 (until 2024-08-31)" in join_diagnostics(dataset, "excluded")
    assert "A05" in load(rows, "2024-08-31").items


@pytest.mark.parametrize("cell", ["absent", np.nan, 0])
def test_missing_month_is_spanned_and_named(load, cell):
    row = ROWS.index[select_rows("A02", "2024-03-01", "2024-10-31") & (ROWS["net_flow"] == 0)][0]
    rows = (
        ROWS.drop(row) if cell == "absent" else ROWS.assign(value=ROWS["value"].mask(ROWS.index == row, cell))
    )
    dataset = load(rows)
    assert_metrics_equal(dataset, EXPECTED[["return", "excess_return"]], atol=5e-3)
    assert_metrics_equal(dataset, EXPECTED[["tracking_error"]], atol=5e-3)
    assert "span the gap" in join_diagnostics(dataset, "gap") and "A02" in join_diagnostics(dataset, "gap")


def test_missing_row_with_flow_withholds_metrics(load):
    row = (ROWS["net_flow"].abs() / ROWS["value"])[ROWS["date"].between("2024-01-01", "2024-11-30")].idxmax()
    dataset, account = load(ROWS.drop(row)), ROWS["account"][row]
    assert dataset.numeric_data[METRICS].isna().all(axis=1).loc[lambda is_empty: is_empty].index.tolist() == [
        account
    ]
    assert f"may have held a flow: {account}" in join_diagnostics(dataset, "gap")


def test_missing_start_month_is_reported(load):
    dataset = load(ROWS[ROWS["date"] != "2023-12-31"])
    assert dataset.latest_date == date(2024, 11, 30)
    assert "no values precede 2024-12-31" in join_diagnostics(dataset, "skipped")


def test_mistyped_future_dates_do_not_move_window(load):
    future_rows = ROWS[:2].assign(date=pd.to_datetime(["2025-03-31", "2025-04-30"]))
    assert_metrics_equal(load(pd.concat([ROWS, future_rows])))


def test_emptied_and_refunded_account_has_no_metrics(load):
    rows, (row,) = ROWS.copy(), ROWS.index[select_rows("A01", "2024-05-31", "2024-05-31")]
    rows.loc[row, ["value", "net_flow"]] = 0, -ROWS["value"][row - 1]
    rows.loc[row + 1, "net_flow"] = ROWS["value"][row + 1]
    dataset = load(rows)
    assert dataset.numeric_data.loc["A01", METRICS].isna().all()
    assert "was not positive: A01" in join_diagnostics(dataset, "gap")


def test_month_to_date_rows_are_skipped(load):
    last_rows = ROWS[ROWS["date"] == "2024-12-31"].assign(date=pd.Timestamp("2025-01-14"), net_flow=0)
    dataset = load(pd.concat([ROWS, last_rows]))
    assert_metrics_equal(dataset)
    assert "2025-01-14 is incomplete" in join_diagnostics(dataset, "skipped")


def test_conflicting_rows_name_their_lines(load):
    with pytest.raises(TrendtuiError, match="A00 on 2023-01-31, in lines 3 and 302"):
        load(pd.concat([ROWS, ROWS[1:2].assign(value=5.0)]))


def test_unrecorded_flow_is_named(load):
    dataset = load(ROWS.assign(value=ROWS["value"].mask(select_rows("A07", "2024-04-01"), ROWS["value"] * 2)))
    assert "A07 (on 2024-04-30)" in join_diagnostics(dataset, "suspicious")


def test_no_benchmark_gives_absolute_metrics(load):
    dataset = load(ROWS.drop(columns="benchmark_value"))
    assert list(dataset.numeric_data) == ["return", "volatility", "max_drawdown", "fee_bps"]
    assert dataset.descriptive_columns == ()
    assert "--benchmark-column" in join_diagnostics(dataset, "suspicious")


@pytest.mark.parametrize(
    ("column", "option"), [("net_flow", "flow_column"), ("benchmark_value", "benchmark_column")]
)
def test_unrecognized_column_is_asked_about(load, column, option):
    rows = ROWS.rename(columns={column: "xq"})
    with pytest.raises(AmbiguousInputError) as error:
        load(rows)
    assert (error.value.option, error.value.choices[0][0]) == (option, "xq")
    assert_metrics_equal(load(rows, **{option: "xq"}))
    assert "xq" in load(rows, **{option: "none"}).numeric_data


def test_unrecognized_flow_pair_is_offered(load):
    rows = ROWS.assign(paid=-ROWS["net_flow"].clip(upper=0), got=ROWS["net_flow"].clip(lower=0)).drop(
        columns="net_flow"
    )
    with pytest.raises(AmbiguousInputError) as error:
        load(rows)
    assert_metrics_equal(load(rows, flow_column=error.value.choices[0][0]))


def test_reversed_flow_sign_is_corrected(load):
    dataset = load(ROWS.assign(net_flow=-ROWS["net_flow"]))
    assert_metrics_equal(dataset)
    assert "read as net withdrawals" in join_diagnostics(dataset, "suspicious")


def test_cumulative_flows_are_rejected(load):
    with pytest.raises(AmbiguousInputError, match="may be cumulative"):
        load(ROWS.assign(net_flow=ROWS.groupby("account")["net_flow"].cumsum()))


def test_empty_flow_column_is_accepted(load):
    rows = make_account_values(flow_probability=0)
    dataset = load(rows.assign(net_flow=np.nan), flow_column="net_flow")
    assert_metrics_equal(dataset, compute_expected_metrics(rows))
    assert "net_flow is empty or zero throughout" in join_diagnostics(dataset, "suspicious")


def test_market_and_size_columns_are_descriptive(load):
    rows = ROWS.assign(cash_usd=ROWS["value"] * 0.02)
    assert load(rows).descriptive_columns == ("return", "max_drawdown", "cash_usd")
    dataset = load(rows, as_features=("return", "value"))
    assert dataset.descriptive_columns == ("max_drawdown", "cash_usd")
    assert "value" in dataset.numeric_data


def test_performance_options_reject_other_kinds(load):
    with pytest.raises(TrendtuiError, match="--months does not apply"):
        load(ROWS, kind="features", months=6)
