import csv
import gzip
import io
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    RATIOS,
    assert_features_equal,
    assert_series_equal,
    join_diagnostics,
    load_files,
    make_prices,
    write_file,
)
from trendtui.engine.config import DataSource
from trendtui.engine.errors import AmbiguousInputError, OperationCancelledError, TrendtuiError
from trendtui.engine.io.formats import delimited, files, grid
from trendtui.engine.io.source_loader import read_dataset
from trendtui.engine.progress import ProgressMonitor

VENDORS = {
    "yahoo": ("{}.csv", ["Open", "Close", "Adj Close", "Volume"], "Adj Close", {}),
    "nasdaq": (
        "HistoricalData_{}.csv",
        ["Close/Last", "Volume", "Open"],
        "Close/Last",
        {"date_format": "%m/%d/%Y"},
    ),
    "investing": (
        "{} Stock Price History.csv",
        ["Price", "Open", "Vol.", "Change %"],
        "Price",
        {"quoting": 1},
    ),
    "italian": (
        "{} Dati Storici.csv",
        ["Ultimo", "Apertura"],
        "Ultimo",
        {"decimal": ",", "date_format": "%d.%m.%Y"},
    ),
    "polish": ("{}_us_d.csv", ["Otwarcie", "Zamkniecie", "Wolumen"], "Zamkniecie", {}),
    "nested": ("ticker={}/part-0.csv", ["NAV"], "NAV", {}),
}


def write_ticker_files(directory, pattern, fields, price_field, options):
    for item in PRICES:
        frame = pd.DataFrame(
            {field: PRICES[item] * (1 if field == price_field else 1.25) for field in fields}
        )
        write_file(directory, frame.to_csv(**options), pattern.format(item))
    return directory


@pytest.mark.parametrize("vendor", VENDORS)
def test_per_ticker_files_are_merged(tmp_path, vendor):
    dataset = load_files(write_ticker_files(tmp_path, *VENDORS[vendor]))
    assert_series_equal(dataset)
    assert VENDORS[vendor][2] in join_diagnostics(dataset, "read")


def test_unrecognized_field_names_require_price_column(tmp_path):
    write_ticker_files(tmp_path, "{}.csv", ["Avaus", "Päätös"], "Päätös", {})
    with pytest.raises(AmbiguousInputError, match=r"(?s)--price-column.*Avaus.*Päätös"):
        load_files(tmp_path)
    assert_series_equal(load_files(tmp_path, price_column="Päätös"))


def test_mixed_directory_merges_and_reports_skipped_files(tmp_path):
    closes = {item: PRICES[item].rename("Close") for item in PRICES}
    write_file(tmp_path, closes["ALDA"][::-1].to_csv(), "ALDA.CSV")
    write_file(tmp_path, gzip.compress(closes["BRIX"].to_csv(date_format="%d/%m/%Y").encode()), "BRIX.csv.gz")
    write_file(tmp_path, closes["CORV"][:5].to_csv(date_format="%d/%m/%Y"), "CORV.csv")
    write_file(tmp_path, closes["CORV"][3:].to_csv(), "CORV (1).csv")
    stooq = pd.DataFrame({"<TICKER>": "DUNO", "<PER>": "D", "<CLOSE>": PRICES.DUNO}).rename_axis("<DATE>")
    write_file(tmp_path, stooq.to_csv(date_format="%Y%m%d"), "duno.us.txt")
    for name, content in {"notes.txt": "saved on Friday", "void.txt": "", ".hidden": "x"}.items():
        write_file(tmp_path, content, name)
    dataset = load_files(tmp_path)
    assert_series_equal(dataset)
    assert "notes.txt" in join_diagnostics(dataset, "skipped") and "void.txt" in join_diagnostics(
        dataset, "skipped"
    )
    assert ".hidden" not in join_diagnostics(dataset)


def test_per_date_files_are_merged(tmp_path):
    for day, rows in LONG_PRICES[:40].groupby("Date"):
        write_file(tmp_path, rows.to_csv(index=False), f"{day:%Y%m%d}.csv")
    assert_series_equal(load_files(tmp_path), PRICES[:10])


def test_parquet_features_preserve_types(tmp_path):
    frame = RATIOS.assign(audited=RATIOS.pe > 18, staff=pd.array([None, *range(50, 89)]), cik="007")
    frame.to_parquet(tmp_path / "data.parquet")
    assert_features_equal(load_files(tmp_path / "data.parquet"), frame.drop(columns="cik").astype(float))


def test_empty_adjusted_close_falls_back_to_close(tmp_path):
    for item in PRICES:
        write_file(tmp_path, pd.DataFrame({"Close": PRICES[item], "Adj Close": None}).to_csv(), f"{item}.csv")
    assert_series_equal(load_files(tmp_path))


def test_zipped_directory_is_merged(tmp_path):
    directory = write_ticker_files(tmp_path / "in", *VENDORS["yahoo"])
    assert_series_equal(load_files(shutil.make_archive(tmp_path / "all", "zip", directory)))


def test_multiple_files_add_dates_and_series(tmp_path):
    parts = [PRICES.iloc[:30, :3], PRICES.iloc[30:, :3], PRICES[["DUNO"]]]
    assert_series_equal(
        load_files(*(write_file(tmp_path, part.to_csv(), f"{index}.csv") for index, part in enumerate(parts)))
    )


def test_multiple_feature_files_add_rows_and_columns(tmp_path):
    parts = [RATIOS.iloc[:20, :2], RATIOS.iloc[20:, :2], RATIOS.iloc[::-1, 2:]]
    assert_features_equal(
        load_files(*(write_file(tmp_path, part.to_csv(), f"{index}.csv") for index, part in enumerate(parts)))
    )


@pytest.mark.parametrize(
    "frame",
    [
        PRICES,
        PRICES.tz_localize("Asia/Tokyo"),
        PRICES.rename_axis(None),
        LONG_PRICES.astype({"ticker": "category"}),
    ],
    ids=["wide", "time zone", "unnamed index", "long"],
)
def test_parquet_layouts_parse_to_same_series(tmp_path, frame):
    frame.to_parquet(tmp_path / "data.parquet")
    assert_series_equal(load_files(tmp_path / "data.parquet"))


def write_workbook(directory, **sheets):
    with pd.ExcelWriter(directory / "book.xlsx") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, startrow=2, startcol=1)
    return directory / "book.xlsx"


def test_bloomberg_workbook_header_is_parsed(tmp_path):
    header_rows = [
        ["Start Date", PRICES.index[0]],
        [],
        [None, *PRICES],
        [None, *["Last Price"] * 4],
        ["Dates", *["PX_LAST"] * 4],
    ]
    rows = pd.DataFrame([dict(enumerate(row)) for row in [*header_rows, *PRICES.reset_index().to_numpy()]])
    rows.to_excel(tmp_path / "book.xlsx", header=False, index=False)
    assert_series_equal(load_files(tmp_path / "book.xlsx"))


def test_sheet_is_ambiguous_only_with_multiple_data_sheets(tmp_path):
    cover = pd.DataFrame({"About": ["Invented prices"]})
    assert_series_equal(load_files(write_workbook(tmp_path, Cover=cover, Prices=PRICES)))
    path = write_workbook(tmp_path, Prices=PRICES, Ratios=RATIOS)
    with pytest.raises(AmbiguousInputError, match=r"(?s)--sheet.*Prices.*Ratios"):
        load_files(path)
    assert_features_equal(load_files(path, sheet="ratios"))


def test_per_ticker_sheets_are_merged(tmp_path):
    assert_series_equal(
        load_files(write_workbook(tmp_path, **{item: PRICES[item].rename("Close") for item in PRICES}))
    )


def test_same_workbook_provides_data_and_info(tmp_path):
    path = write_workbook(tmp_path, Prices=PRICES, Firms=RATIOS[:4].set_axis(PRICES.columns))
    assert load_files(path, info=path, sheet="Prices").numeric_data.pe.tolist() == RATIOS.pe[:4].tolist()


def test_encoding_option_decodes_cp1251(tmp_path):
    prices = PRICES.set_axis(["Газпром", "Сбер", "Лукойл", "Яндекс"], axis=1)
    assert_series_equal(
        load_files(write_file(tmp_path, prices.to_csv().encode("cp1251")), encoding="cp1251"), prices
    )


@pytest.mark.parametrize(("file_encoding", "encoding"), [("mac-roman", "Macintosh"), ("utf-16-be", "UTF-16")])
def test_encoding_option_accepts_aliases(tmp_path, file_encoding, encoding):
    prices = PRICES.rename(columns={"ALDA": "Nestlé"})
    content = ("\ufeff" + prices.to_csv()).encode(file_encoding, errors="ignore")
    assert_series_equal(load_files(write_file(tmp_path, content), encoding=encoding), prices)


@pytest.mark.parametrize("encoding", ["utf-8", "no-such-encoding"])
def test_failing_encoding_option_has_no_fallback(tmp_path, encoding):
    content = PRICES.rename(columns={"ALDA": "Nestlé"}).to_csv().encode("cp1252")
    with pytest.raises(TrendtuiError, match=f"Cannot decode .* as {encoding}"):
        load_files(write_file(tmp_path, content), encoding=encoding)


def test_invalid_byte_after_byte_order_mark_is_rejected(tmp_path):
    content = PRICES.rename(columns={"ALDA": "Nestlé"}).to_csv().encode("utf-8-sig") + b"\xe9\n"
    with pytest.raises(TrendtuiError, match=r"Cannot decode .* as utf-8"):
        load_files(write_file(tmp_path, content))


def test_last_row_with_unbalanced_quote_is_retained():
    parsed_grid = delimited.read_delimited("a.csv", 'title\n1,2"\n3,"4\n', "utf-8", ProgressMonitor(), ",")
    assert parsed_grid.row_lengths.tolist() == [1, 2, 2]


def test_block_boundaries_preserve_multiline_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 512)
    monkeypatch.setattr(delimited, "MIN_BLOCK_ROWS", 1)
    assert_series_equal(
        load_files(write_file(tmp_path, LONG_PRICES.assign(remark='one,\n"two"').to_csv(index=False)))
    )


@pytest.mark.parametrize("name", ["nothing.csv", "https://example.invalid/prices.csv"])
def test_missing_file_error_lists_samples(name):
    with pytest.raises(TrendtuiError, match=r"No such file or directory.*dow"):
        load_files(name)


def test_info_joins_sample_dataset(tmp_path):
    dataset = load_files("dow", info=write_file(tmp_path, "ticker,rating\nmsft,4.5\n"))
    assert dataset.numeric_data.rating.dropna().to_dict() == {"MSFT": 4.5}


def test_oversized_compressed_file_is_rejected_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 10**7)
    monkeypatch.setattr(files, "SIZE_SCAN_THRESHOLD_BYTES", 4096)
    path = write_file(tmp_path, gzip.compress(b"2023-01-02,1.5,2.5\n" * 10**6) * 400, "huge.csv.gz")
    progress_reports = []
    with pytest.raises(TrendtuiError, match="too large: the limit is 4 GB"):
        read_dataset(DataSource((str(path),)), ProgressMonitor(progress_reports.append))
    assert {progress.stage for progress in progress_reports} == {"Measuring huge.csv.gz"}


def test_size_scanned_file_is_read_completely(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 65_000)
    monkeypatch.setattr(files, "SIZE_SCAN_THRESHOLD_BYTES", 4096)
    ragged = make_prices([f"S{number}" for number in range(100)], 600)
    ragged.iloc[:200, 1:] = float("nan")
    assert_series_equal(load_files(write_file(tmp_path, gzip.compress(ragged.to_csv().encode()))), ragged)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel"])
def test_size_limits_apply_to_every_format(tmp_path, monkeypatch, writer, limit):
    monkeypatch.setattr(grid, limit, 200)
    getattr(PRICES, writer)(tmp_path / "data.xlsx")
    with pytest.raises(TrendtuiError, match="too large"):
        load_files(tmp_path / "data.xlsx")


def test_loading_reports_progress_and_supports_cancellation(tmp_path):
    progress_reports = []
    monitor = ProgressMonitor(lambda progress: (progress_reports.append(progress), monitor.cancel()))
    with pytest.raises(OperationCancelledError):
        read_dataset(DataSource((str(write_ticker_files(tmp_path, *VENDORS["yahoo"])),)), monitor)
    assert [(progress.completed, progress.total) for progress in progress_reports] == [(0, 4)]


@pytest.mark.parametrize(
    "mutate",
    [
        lambda text: text,
        lambda text: "Title\n" + text,
        lambda text: text + "Source: invented\n",
        lambda text: text.replace("\n", "\r").encode("utf-8-sig"),
        lambda text: text.replace(",", ";").replace(".", ",").rstrip(),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("Close,Adj Close", "Open,Close"),
    ],
    ids=["unchanged", "title", "footer", "line ends", "German", "gzip", "other header"],
)
def test_file_deviating_from_template_is_read_correctly(tmp_path, mutate):
    prices = make_prices([f"S{number}" for number in range(8)])
    prices.iloc[:9, 2] = prices.iloc[40:, 6] = float("nan")
    for item, close in prices.items():
        text = pd.DataFrame({"Close": close * 2, "Adj Close": close}).dropna().to_csv()
        write_file(tmp_path, mutate(text) if item == "S4" else text, f"{item}.csv")
    assert_series_equal(load_files(tmp_path), prices)


def test_invalid_cell_diagnostic_cites_source_file(tmp_path):
    for item, close in PRICES.astype(object).items():
        write_file(
            tmp_path,
            close.mask(close == PRICES.CORV.iloc[3], "halted").rename("Close").to_csv(),
            f"{item}.csv",
        )
    assert "CORV.csv are not numbers, and count as missing: line 5" in join_diagnostics(
        load_files(tmp_path), "suspicious"
    )


@pytest.mark.parametrize(
    ("quoted_name", "expected_name"),
    [('"AAA"', "AAA"), ('"A, Inc"', "A, Inc"), ('"A ""x"" A"', 'A "x" A'), (' "AAA"', "AAA")],
)
def test_wide_file_parses_quoted_names_and_dates(tmp_path, quoted_name, expected_name):
    other_names = [f"S{number}X" for number in range(500)]
    lines = [",".join(['"date"', quoted_name, *(f'"{name}"' for name in other_names)])]
    for row, day in enumerate(PRICES.index):
        prices = (f"{50 + column / 8 + (row * column % 7) / 4}" for column in range(len(other_names) + 1))
        lines.append(",".join([f'"{day:%Y-%m-%d}"', *prices]))
    (file := tmp_path / "wide.csv").write_text("\n".join(lines))
    series = read_dataset(DataSource((str(file),))).series
    assert set(series.columns) == {expected_name, *other_names}
    assert list(series.index) == list(PRICES.index)
    assert series.loc[PRICES.index[3], "S1X"] == 50 + 2 / 8 + 6 / 4


@given(st.lists(st.lists(st.text('a1é, "\n', max_size=4), min_size=1, max_size=9), min_size=1, max_size=12))
def test_ragged_rows_round_trip_through_csv(rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    parsed_grid = delimited.read_delimited("a.csv", text.getvalue(), "utf-8", ProgressMonitor(), ",")
    expected = [[cell.strip() for cell in row] + [""] * (9 - len(row)) for row in rows]
    assert parsed_grid.get_text(np.arange(len(rows)), np.arange(9)).tolist() == expected
    assert parsed_grid.row_lengths.tolist() == [len(row) for row in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
def test_encoding_detection_handles_late_non_ascii_character(tmp_path, encoding):
    prices = make_prices([*(f"S{number}X" for number in range(99)), "Nestlé"], 1200)
    rows = prices.rename_axis(columns="ticker").unstack().rename("close")
    assert_series_equal(load_files(write_file(tmp_path, rows.to_csv().encode(encoding))), prices)
