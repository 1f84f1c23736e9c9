"""Reading workbooks, and files that contain several tables."""

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    RATIOS,
    SECTORS,
    assert_features_equal,
    assert_series_equal,
    join_diagnostics,
    load_files,
    make_prices,
    write_file,
)
from trendtui.engine.errors import AmbiguousInputError


def build_sheet(frame):
    sheet = openpyxl.Workbook().active
    for row in [frame.columns, *frame.to_numpy()]:
        sheet.append(list(row))
    return sheet


def load_sheet(directory, sheet):
    sheet.parent.save(directory / "book.xlsx")
    return load_files(directory / "book.xlsx")


def test_merged_cell_value_fills_all_rows(tmp_path):
    sheet = build_sheet(LONG_PRICES.sort_values(["ticker", "Date"]))
    for first_row in range(2, len(LONG_PRICES), len(PRICES)):
        sheet.merge_cells(f"B{first_row}:B{first_row + len(PRICES) - 1}")
    assert_series_equal(load_sheet(tmp_path, sheet))


def test_pandas_multiindex_workbook_fills_outer_level(tmp_path):
    RATIOS.assign(sector=sorted(SECTORS)).set_index("sector", append=True).swaplevel().to_excel(
        tmp_path / "book.xlsx", startcol=2, startrow=3
    )
    assert load_files(tmp_path / "book.xlsx").text_data.sector.tolist() == sorted(SECTORS)


@pytest.mark.parametrize("address", ["A1048576", "XFD1048576", "XFD2", "C900", "K7"])
@pytest.mark.parametrize("value", ["x", 7])
def test_isolated_cell_is_ignored(tmp_path, address, value):
    prices, ratios = build_sheet(PRICES.reset_index()), build_sheet(RATIOS.reset_index())
    prices[address] = ratios[address] = value
    assert_series_equal(load_sheet(tmp_path, prices))
    assert_features_equal(load_sheet(tmp_path, ratios))


@pytest.mark.parametrize("has_date_format", [True, False])
def test_workbook_with_1904_epoch_parses_dates(tmp_path, has_date_format):
    monthly = PRICES.set_axis(pd.date_range("2015-01-01", periods=60, freq="MS", name="Date"))
    sheet = build_sheet(
        (monthly if has_date_format else monthly.set_axis((monthly.index - pd.Timestamp("1904")).days))
        .reset_index()
        .astype(object)
    )
    sheet.parent.epoch = CALENDAR_MAC_1904
    assert_series_equal(load_sheet(tmp_path, sheet), monthly)


DAILY_PRICES = make_prices(day_count=400, seed=5)
STACKED_TABLES = {
    "Prices (daily)": DAILY_PRICES,
    "Prices (restated)": PRICES,
    "Ratios 2022": RATIOS * 2,
    "Ratios 2023": RATIOS,
    "Other ratios": RATIOS[["roe", "pe"]],
}


@pytest.mark.parametrize("gap", ["", "\n", "\n\n"])
@pytest.mark.parametrize("title", STACKED_TABLES)
def test_sheet_option_selects_table_by_title(tmp_path, title, gap):
    path = write_file(
        tmp_path, gap.join(f"{name}\n{frame.to_csv()}" for name, frame in STACKED_TABLES.items())
    )
    (assert_series_equal if "Prices" in title else assert_features_equal)(
        load_files(path, sheet=title.lower()), STACKED_TABLES[title]
    )


def test_first_table_is_default_and_ambiguous_title_raises(tmp_path):
    path = write_file(
        tmp_path, "\n".join(f"{name}\n{frame.to_csv()}" for name, frame in STACKED_TABLES.items())
    )
    assert_series_equal(load_files(path), DAILY_PRICES)
    assert "Ratios 2023" in join_diagnostics(load_files(path), "skipped")
    with pytest.raises(AmbiguousInputError) as error_info:
        load_files(path, sheet="Ratios")
    assert [title for title, _ in error_info.value.choices] == list(STACKED_TABLES)


def test_sections_with_same_header_are_merged(tmp_path):
    assert_features_equal(
        load_files(write_file(tmp_path, f"Energy\n{RATIOS[:20].to_csv()}\nUtilities\n{RATIOS[20:].to_csv()}"))
    )


def test_statistics_above_time_series_are_skipped(tmp_path):
    statistics = "Statistics\nMeasure,ALDA,BRIX,CORV,DUNO\n" + "".join(
        f"{name},1,2,3,4\n" for name in ("Beta", "Alpha", "Skew")
    )
    assert_series_equal(load_files(write_file(tmp_path, f"{statistics}\nHistory\n{PRICES.to_csv()}")))


def test_sheet_option_applies_to_info_file(tmp_path):
    with pd.ExcelWriter(tmp_path / "info.xlsx") as writer:
        for name, rating in (("Old", 1.5), ("New", 2.5)):
            pd.DataFrame({"ticker": PRICES.columns, "rating": rating}).to_excel(
                writer, sheet_name=name, index=False
            )
    prices = write_file(tmp_path, PRICES.to_csv())
    with pytest.raises(AmbiguousInputError, match=r"(?s)--sheet.*Old.*New"):
        load_files(prices, info=tmp_path / "info.xlsx")
    assert set(load_files(prices, info=tmp_path / "info.xlsx", sheet="New").numeric_data.rating) == {2.5}
