import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    assert_series_equal,
    join_diagnostics,
    load_files,
    make_prices,
    write_file,
)
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError

CSV = PRICES.to_csv()
RETURNS = PRICES.pct_change()
FIELDS = pd.concat({"Close": PRICES * 1.1, "Adj Close": PRICES, "Volume": (PRICES * 999).round()}, axis=1)
FIELDS.columns.names = ["Price", "Ticker"]
BY_TICKER = FIELDS.swaplevel(axis=1).sort_index(axis=1)


def format_prices_csv(format_value, **options):
    return PRICES.map(format_value).to_csv(**options)


def format_german_number(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def build_csv_with_dates(dates):
    return PRICES.set_axis(pd.Index(dates, name="Date")).to_csv()


def build_flat_header_csv(pattern):
    return FIELDS.set_axis([pattern.format(*column) for column in FIELDS], axis=1).to_csv()


def build_side_by_side_csv():
    blocks = [PRICES[[item]].reset_index().astype(str).assign(gap="") for item in PRICES]
    blocks[1] = blocks[1][::-1].reset_index(drop=True)
    header = ",,,".join(PRICES.columns) + ",,\n" + "Date,PX_LAST,," * 4 + "\n"
    return header + pd.concat(blocks, axis=1).to_csv(index=False, header=False)


EXCEL_SERIALS = (PRICES.index - pd.Timestamp("1899-12-30")).days
LAYOUTS = {
    "plain": CSV,
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode(), 1),
    "xz": lzma.compress(CSV.encode()),
    "utf-16 tabs": PRICES.to_csv(sep="\t").encode("utf-16"),
    "byte-order mark, all quoted": PRICES.to_csv(quoting=1).encode("utf-8-sig"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "bars": PRICES.to_csv(sep="|"),
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in CSV.replace("\n", "\n---,---\n", 1).splitlines()
    ),
    "aligned with spaces": PRICES.reset_index().to_string(index=False),
    "R write.table": PRICES.to_csv(sep=" ", index_label=False),
    "R write.csv": PRICES.reset_index().rename(lambda row: str(row + 1)).to_csv(quoting=2),
    "database row id": PRICES.reset_index().rename_axis("id").to_csv(),
    "padded": CSV.replace(",", " , "),
    "trailing commas": CSV.replace("\n", ",\n"),
    "empty rows and columns": ",,\n" + "".join(f",{line}\n\n" for line in CSV.splitlines()),
    "separator hint": "sep=;\n" + PRICES.to_csv(sep=";"),
    "titles and footer": "Prices, daily\nAs of,2023-03-24\n2023-03-24\n\n" + CSV + "\nSource: invented\n",
    "average row": CSV + "Average,1,2,3,4\n",
    "row of units": CSV.replace("\n", "\n,USD,USD,EUR,USD\n", 1),
    "row of names above": "Name,Alda Inc,Brix plc,Corv AG,Duno SA\n" + CSV,
    "newest first": PRICES[::-1].to_csv(),
    "shuffled": PRICES.sample(frac=1, random_state=0).to_csv(),
    "dates last": PRICES.assign(Date=PRICES.index).to_csv(index=False),
    "weekday column": PRICES.assign(Weekday=PRICES.index.day_name()).to_csv(),
    "German Excel": format_prices_csv(
        lambda value: f"{format_german_number(value)} €", sep=";", date_format="%d.%m.%Y"
    ).encode("cp1252"),
    "French spaces": format_prices_csv(
        lambda value: format_german_number(value).replace(".", "\u202f"), sep=";"
    ),
    "Swiss": format_prices_csv(lambda value: f"CHF {value:,.2f}".replace(",", "'"), sep=";"),
    "dollars": format_prices_csv("${:,.2f}".format),
    "quoted decimal commas": format_prices_csv(format_german_number),
    "scientific": format_prices_csv("{:.8E}".format),
    "Excel serials": build_csv_with_dates(EXCEL_SERIALS),
    "unnamed Excel serials": build_csv_with_dates(EXCEL_SERIALS).removeprefix("Date"),
    "Unix seconds": build_csv_with_dates((EXCEL_SERIALS - 25569) * 86400),
    "Unix milliseconds": build_csv_with_dates((EXCEL_SERIALS - 25569) * 86400_000),
    "offsets": build_csv_with_dates(PRICES.index.tz_localize("Asia/Tokyo")),
    "German months": build_csv_with_dates(
        [f"{day.day}. {['Jan.', 'Feb.', 'März'][day.month - 1]} 2023" for day in PRICES.index]
    ),
    **{
        style: PRICES.to_csv(date_format=style)
        for style in (
            *("%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%y-%m-%d", "%d-%b-%y", "%b %d, %Y", "%d%b%Y", "%Y/%m/%d"),
            *("%A, %B %d, %Y", "%Y-%m-%dT21:00:00.000Z", "%m/%d/%Y 4:00 PM", "%Y年%m月%d日"),
        )
    },
    "transposed": PRICES.T.to_csv(),
    "transposed with names": PRICES.T.assign(name=["A a", "B b", "C c", "D d"])
    .set_index("name", append=True)
    .to_csv(),
    "yfinance by column": FIELDS.to_csv(),
    "yfinance by ticker": BY_TICKER.to_csv(),
    "merged cells": ",ALDA,,,BRIX,,,CORV,,,DUNO,,\n" + BY_TICKER.droplevel(0, axis=1).to_csv(),
    "quantmod": build_flat_header_csv("{1}.{0}"),
    "flattened": build_flat_header_csv("{0}_{1}"),
    "tuples": build_flat_header_csv("('{0}', '{1}')"),
    "side-by-side date columns": build_side_by_side_csv(),
    "two downloads side by side": pd.concat(
        [PRICES.iloc[:, :2].reset_index(), PRICES.iloc[::-1, 2:].reset_index()], axis=1
    ).to_csv(index=False),
    "an index called return": LONG_PRICES.rename(columns={"close": "Total Return"}).to_csv(index=False),
    "long": LONG_PRICES.to_csv(index=False),
    "long, a ticker in two cases": LONG_PRICES.to_csv(index=False).replace("ALDA", "alda", 3),
    "full-width digits": CSV.replace("4", "４"),
    "comments": "# exported, by hand\n# prices\n" + CSV + "# end\n",
    "psql": LONG_PRICES.to_csv(index=False, sep="|").replace("\n", "\n-----+-----+-----\n", 1)
    + "(240 rows)\n",
    "Refinitiv": LONG_PRICES.set_axis(["Date", "Instrument", "Price Close"], axis=1).to_csv(
        date_format="%FT%TZ"
    ),
    "Compustat": LONG_PRICES.rename(columns={"Date": "datadate", "ticker": "tic", "close": "prccd"})
    .assign(gvkey=LONG_PRICES.index % 4 + 1000, iid="01", ajexdi=1, curcdd="USD")
    .to_csv(index=False, date_format="%Y%m%d"),
    "Datastream": "Name,ALDA INC,BRIX PLC,CORV AG,DUNO SA\n"
    + CSV.replace("Date", "Code").replace("\n", "\nCURRENCY,U$,U$,E,E\n", 1),
    "GOOGLEFINANCE": "ALDA,,BRIX,,CORV,,DUNO,\n"
    + pd.concat([PRICES[item].rename("Close").reset_index() for item in PRICES], axis=1).to_csv(
        index=False, date_format="%m/%d/%Y 16:00:00"
    ),
    "year, month and day": PRICES.set_index([PRICES.index.year, PRICES.index.month, PRICES.index.day])
    .rename_axis(["Year", "Month", "Day"])
    .to_csv(),
    "date and time": PRICES.assign(Time="16:00:00").set_index("Time", append=True).to_csv(),
    "transposed Excel serials": PRICES.set_axis(EXCEL_SERIALS).T.rename_axis("Ticker").to_csv(),
    "transposed with sectors, ragged title": "Prices\n"
    + PRICES.T.assign(sector=list("xxyy"))
    .set_index("sector", append=True)
    .rename_axis(["ticker", "sector"])
    .to_csv(),
    "long in Chinese": LONG_PRICES.set_axis(["日期", "股票代码", "收盘"], axis=1)
    .assign(成交量=5)
    .to_csv(index=False),
    "long by ticker, with index": LONG_PRICES.sort_values("ticker")[["ticker", "close", "Date"]].to_csv(),
    "long without header": LONG_PRICES.to_csv(index=False, header=False),
    "melted": LONG_PRICES.set_axis(["Date", "variable", "value"], axis=1).to_csv(index=False),
    "Kaggle": LONG_PRICES.rename(columns={"ticker": "Name"})
    .assign(open=np.nan, volume=7)
    .to_csv(index=False),
    "long with fields": FIELDS.stack([1, 0]).rename("value").rename_axis(["d", "symbol", "field"]).to_csv(),
    "stacked per ticker": "\n".join(f"{item}\n" + PRICES[item].rename("Close").to_csv() for item in PRICES),
    "pasted in another order": PRICES[:30].to_csv() + PRICES.iloc[25:, ::-1].to_csv(),
    "paginated": "Report\n" + PRICES[:30].to_csv() + "\nReport\n" + PRICES[30:].to_csv(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_layouts_give_equal_prices(tmp_path, layout):
    assert_series_equal(load_files(write_file(tmp_path, LAYOUTS[layout])))


@pytest.mark.parametrize(
    "names",
    [
        ["NA", "NAN", "TRUE", "NULL"],
        ["000001", "0005.HK", "7203", "^IDX"],
        ["7203", "6758", "9984", "8306"],
        ["7203.T", "6758.T", "9984.T", "8306.T"],
        ["LOW", "OPEN", "COIN", "A"],
        ["BRK.B", "BF.B", "LOW.N", "Société [A]"],
    ],
)
@pytest.mark.parametrize("shape", ["wide", "long", "transposed"])
def test_ticker_strings_are_preserved(tmp_path, names, shape):
    prices = PRICES.set_axis(names, axis=1).rename_axis(columns="ticker")
    frame = {"wide": prices, "long": prices.stack().rename("close"), "transposed": prices.T}[shape]
    dataset = load_files(write_file(tmp_path, frame.to_csv()))
    assert dataset.items == tuple(names)
    assert_series_equal(dataset, prices)


@pytest.mark.parametrize(
    "marker", ["", ".", "N/A", "#N/A N/A", "null", "-", "NaN", "n.a.", "#VALUE!", "-99.99"]
)
def test_missing_value_markers_read_as_nan(tmp_path, marker):
    prices = PRICES.assign(OLDX=np.nan)
    prices.iloc[[0, 7], 1] = np.nan
    dataset = load_files(write_file(tmp_path, prices.to_csv(na_rep=marker)))
    assert_series_equal(dataset, prices.drop(columns="OLDX"))
    assert "OLDX" in join_diagnostics(dataset, "skipped")
    assert not join_diagnostics(dataset, "suspicious")


def test_invalid_cells_masked_and_reported(tmp_path):
    cells = PRICES.astype(object)
    cells.iloc[3, 0], cells.iloc[5, 1], cells.iloc[9, 2] = 0, -4.5, "halted"
    dataset = load_files(write_file(tmp_path, cells.to_csv().replace("2023-02-01", "2023-02-31")))
    assert dataset.kind == "prices"
    assert dataset.series.isna().sum().tolist() == [1, 1, 1, 0]
    assert all(
        fragment in join_diagnostics(dataset, "suspicious")
        for fragment in ("ALDA 2023-01-05", "BRIX 2023-01-09", "line 11, CORV")
    )
    assert "2023-02-31" in join_diagnostics(dataset, "skipped")


@pytest.mark.parametrize(
    "content",
    [
        RETURNS.to_csv(),
        (100 * RETURNS).to_csv(),
        RETURNS.map("{:.8%}".format, na_action="ignore").to_csv(),
        (1 + RETURNS).to_csv(),
        "Log returns\n" + np.log1p(RETURNS).to_csv(),
        RETURNS.rename_axis(columns="ticker").stack().rename("ret").to_csv(),
    ],
    ids=["fractions", "percent", "signs", "gross", "log", "long"],
)
def test_return_units_converted_to_fractions(tmp_path, content):
    dataset = load_files(write_file(tmp_path, content))
    assert_series_equal(dataset, RETURNS, "returns")
    assert "returns" in dataset.diagnostics[0].message


def test_unclear_return_unit_is_ambiguous(tmp_path):
    path = write_file(tmp_path, (12 * RETURNS).to_csv())
    with pytest.raises(AmbiguousInputError) as error_info:
        load_files(path)
    assert error_info.value.option == "kind"
    assert_series_equal(load_files(path, kind="percent"), 0.12 * RETURNS, "returns")


def test_multi_table_file_defaults_to_first_table(tmp_path):
    monthly = (400 * RETURNS[1:]).set_axis(pd.date_range("2001-01-01", periods=59, freq="MS")).round(2)
    first, second = (returns.to_csv(date_format="%Y%m") for returns in (monthly, monthly + 1))
    path = write_file(
        tmp_path, f"Invented returns.\n\n Value Weighted\n{first}\n Equal Weighted\n{second}\nEnd 2024\n"
    )
    dataset = load_files(path)
    assert_series_equal(dataset, monthly / 100, "returns")
    assert (
        "Value Weighted" in join_diagnostics(dataset)
        and "Equal Weighted" in join_diagnostics(dataset)
        and "monthly" in join_diagnostics(dataset)
    )
    assert_series_equal(load_files(path, sheet="equal weighted"), (monthly + 1) / 100, "returns")


def test_crsp_prices_unsigned_adjusted_with_latest_ticker(tmp_path):
    is_early = LONG_PRICES.Date < "2023-02-01"
    factor = np.where(is_early & (LONG_PRICES.ticker == "DUNO"), 2, 1)
    crsp = pd.DataFrame(
        {"PERMNO": 90001 + LONG_PRICES.index % 4, "date": LONG_PRICES.Date.dt.strftime("%Y%m%d")}
    )
    crsp["TICKER"] = LONG_PRICES.ticker.mask(is_early & (LONG_PRICES.ticker == "CORV"), "OLD")
    crsp = crsp.assign(
        PRC=LONG_PRICES.close * factor * np.where(LONG_PRICES.index % 7, 1, -1), RET="C", CFACPR=factor
    )
    assert_series_equal(load_files(write_file(tmp_path, crsp.to_csv(index=False))))


def test_long_format_provides_sectors(tmp_path):
    dataset = load_files(
        write_file(
            tmp_path, LONG_PRICES.assign(sector=LONG_PRICES.ticker.str[0] + " sector").to_csv(index=False)
        )
    )
    assert dataset.text_data[dataset.sector_column]["BRIX"] == "B sector"


def test_unknown_price_column_is_ambiguous(tmp_path):
    path = write_file(
        tmp_path, LONG_PRICES.rename(columns={"close": "ours"}).assign(theirs=1.5).to_csv(index=False)
    )
    with pytest.raises(AmbiguousInputError, match="--price-column") as error_info:
        load_files(path)
    assert [value for value, _ in error_info.value.choices] == ["ours", "theirs"]
    assert_series_equal(load_files(path, price_column="OURS"))


def test_unclear_date_order_is_ambiguous(tmp_path):
    monthly = PRICES.set_axis(pd.date_range("1999-01-01", periods=60, freq="MS", name="Date"))
    path = write_file(tmp_path, monthly.to_csv(date_format="%d/%m/%Y"))
    with pytest.raises(AmbiguousInputError, match=r"(?s)--date-order.*1999-02-01.*1999-01-02"):
        load_files(path)
    assert_series_equal(load_files(path, date_order="dmy"), monthly)


def test_unclear_decimal_separator_is_ambiguous(tmp_path):
    thousands = (PRICES[["ALDA", "DUNO"]] * 100).round()
    path = write_file(tmp_path, thousands.map(lambda value: format_german_number(value)[:-3]).to_csv(sep=";"))
    with pytest.raises(AmbiguousInputError, match="--decimal"):
        load_files(path)
    assert_series_equal(load_files(path, decimal="comma"), thousands)
    assert_series_equal(load_files(path, decimal="point"), thousands / 1000)


def test_local_midnight_saved_as_utc_is_corrected(tmp_path):
    dataset = load_files(
        write_file(
            tmp_path, build_csv_with_dates(PRICES.index.tz_localize("Europe/Berlin").tz_convert("UTC"))
        )
    )
    assert_series_equal(dataset)
    assert "one day early" in join_diagnostics(dataset, "suspicious")


def test_intraday_prices_use_last_daily_value(tmp_path):
    intraday_prices = pd.concat([PRICES.shift(16, freq="h"), (PRICES * 1.01).shift(10, freq="h")])
    assert_series_equal(load_files(write_file(tmp_path, intraday_prices.to_csv())))


def test_duplicate_rows_dropped_and_counted(tmp_path):
    dataset = load_files(write_file(tmp_path, PRICES[:30].to_csv() + PRICES[20:].to_csv()))
    assert_series_equal(dataset)
    assert "10 repeated rows" in join_diagnostics(dataset, "skipped")


def test_header_detected_with_late_listings(tmp_path):
    ragged = make_prices([f"S{number}" for number in range(8)], 900)
    ragged.iloc[:700, 1:] = np.nan
    lines = [line.rstrip(",") for line in ragged.to_csv().splitlines()]
    assert_series_equal(load_files(write_file(tmp_path, "\n".join(lines))), ragged)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Date,ALDA,BRIX\n", "no rows of data"),
        (PRICES.ALDA.rename("Close").to_frame().assign(Open=1.5).to_csv(), "Found 1 series.*folder"),
        (
            LONG_PRICES.to_csv(index=False) + "2023-01-03,CORV,11.50\n",
            r"CORV on 2023-01-03: 8\.\d\d and 11\.50",
        ),
        (CSV + "2023-01-03,1,2,3,4\n", "two values for ALDA on 2023-01-03"),
        ("Date,A,B\n13/01/2023,1,2\n01/14/2023,1,2\n", "mixes date formats: 13/01/2023.*01/14/2023"),
        (CSV.replace("2023-02-01", '"2023-02-01'), "quotation mark"),
        (gzip.compress(CSV.encode())[:200], "damaged"),
        (format_prices_csv("{:,.2f}".format).replace('"', ""), "Line 2 .* more cells than its header"),
        (LONG_PRICES[["Date", "close"]].to_csv(index=False), "--id-column"),
        ("<html><body>Too many requests</body></html>", "not a table"),
    ],
    ids=range(11),
)
def test_invalid_file_error_names_cause(tmp_path, content, message):
    with pytest.raises(TrendtuiError, match=message):
        load_files(write_file(tmp_path, content))


def test_calendar_and_volume_columns_excluded_from_series(tmp_path):
    prices = PRICES.rename(columns={"DUNO": "DAY"})
    frame = prices.assign(Year=prices.index.year, Month=prices.index.month, Volume=range(900, 960))
    assert_series_equal(load_files(write_file(tmp_path, frame.to_csv())), prices)


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (LONG_PRICES, False),
        (LONG_PRICES.rename(columns={"close": "Adj Close"}), True),
        (LONG_PRICES.rename(columns={"close": "prc"}).assign(cfacpr=1), True),
        (PRICES.reset_index(), False),
        (PRICES.add_suffix(".Adjusted").reset_index(), True),
    ],
)
def test_is_adjusted_inferred_from_columns(tmp_path, frame, expected):
    assert load_files(write_file(tmp_path, frame.to_csv(index=False))).is_adjusted == expected


def test_rows_without_ticker_skipped_and_counted(tmp_path):
    dataset = load_files(write_file(tmp_path, LONG_PRICES.to_csv(index=False).replace("BRIX", "")))
    assert_series_equal(dataset, PRICES.drop(columns="BRIX"))
    assert "no ticker: 60" in join_diagnostics(dataset, "skipped")


@pytest.mark.parametrize("header", ["open_time", "date", "timestamp"])
@pytest.mark.parametrize("change_index", [10, 50])
def test_unix_timestamps_with_mixed_units(tmp_path, header, change_index):
    timestamps = PRICES.index.as_unit("ms").astype(int) * np.where(np.arange(60) < change_index, 1, 1000)
    assert_series_equal(
        load_files(write_file(tmp_path, PRICES.set_axis(pd.Index(timestamps, name=header)).to_csv()))
    )


def test_unix_timestamps_spanning_epoch_use_one_unit(tmp_path):
    prices = PRICES.set_axis(pd.date_range("1969-10-01", periods=60, freq="MS", name="date"))
    prices = pd.concat([prices, PRICES, PRICES.shift(90, freq="D")]).rename_axis("date")
    assert_series_equal(
        load_files(write_file(tmp_path, prices.set_axis(prices.index.as_unit("ms").astype(int)).to_csv())),
        prices,
    )


@pytest.mark.parametrize("header", ["fund_id", "Fonds", "permno"])
@pytest.mark.parametrize("dtype", [int, float])
def test_long_format_with_numeric_item_ids(tmp_path, header, dtype):
    id_by_ticker = dict(zip(PRICES, [1, 2, 30, 47], strict=True))
    rows = LONG_PRICES.assign(ticker=LONG_PRICES.ticker.map(id_by_ticker).astype(dtype)).rename(
        columns={"ticker": header}
    )
    assert_series_equal(
        load_files(write_file(tmp_path, rows.to_csv(index=False))),
        PRICES.rename(columns=id_by_ticker).rename(columns=str),
    )


@pytest.mark.parametrize("item_names", [[104210, 104211, 104305, 118002], ["T", "F", "Y", "N"]])
@pytest.mark.parametrize("flag_values", [("True", "False"), ("*", ""), ("final", "estimated", "revised")])
@pytest.mark.parametrize("duplicate_count", [0, 5])
def test_flag_column_is_not_the_series_id(tmp_path, item_names, flag_values, duplicate_count):
    prices = PRICES.set_axis(list(map(str, item_names)), axis=1)
    rows = prices.rename_axis(columns="scheme_code").stack().rename("nav").reset_index()
    rows.insert(1, "status", np.random.default_rng(0).choice(flag_values, len(rows)))
    rows = pd.concat([rows, rows[:duplicate_count]])
    assert_series_equal(load_files(write_file(tmp_path, rows.to_csv(index=False))), prices)


def test_long_file_with_only_a_flag_asks_for_id(tmp_path):
    rows = LONG_PRICES.drop(columns="ticker")
    rows["is_filled"] = np.random.default_rng(0).random(len(rows)) < 0.2
    with pytest.raises(AmbiguousInputError, match="identifies the item"):
        load_files(write_file(tmp_path, rows.to_csv(index=False)))
