"""The same synthetic prices and ratios in each file format of tests/data/forms, as described in its FORMS.md."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import assert_series_equal, join_diagnostics, load_files, make_prices, write_file
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.preprocessing.panel import build_panel

EXPECTED_FRAGMENTS = {
    "yahoo_download/": ["Adj Close"],
    "stooq_txt/": ["void.us.txt"],
    "folder_mixed/": ["notes.txt"],
    "french_daily.csv": ["Value Weighted", "Equal Weighted"],
    "returns_decimal.csv": ["returns"],
    "ecb_hist.csv": ["OLDX"],
    "duplicates_identical.csv": ["10 repeated rows"],
    "bad_dates_ambiguous.csv": ["1999-02-01", "1999-01-02", "--date-order"],
    "bad_duplicates_conflict.csv": ["CORV", "2023-05-22", "10.50", "11.50"],
    "bad_single_series.csv": ["1 series", "folder"],
    "bad_empty.csv": ["empty"],
    "flag_nonpositive.csv": ["ALDA 2023-03-27", "GRAV 2023-10-23"],
    "flag_split_4_for_1.csv": ["BRIX 2023-07-31", "near 4:1"],
    "flag_pence_pounds.csv": ["HOLT 2023-05-08 to 2023-05-10"],
    "flag_constant.csv": ["ELMI"],
    "flag_late_and_delisted.csv": ["CORV (from 2023-12-04)", "FENN (to 2023-11-03)"],
    "flag_utc_evening.csv": ["one day early"],
    "ratios_wrds.csv": ["gvkey", "naics", "cusip"],
    "ratios_wrds_monthly.csv": ["latest"],
    "ratios_screener.csv": ["3 missing values"],
}


def read_expected_values(directory, case):
    def read_reference(name):
        return pd.read_csv(directory / f"clean_{name}.csv", index_col=0)

    if case["expect"] == "ratios":
        ratios = read_reference("ratios").drop(columns="sector")
        if case["form"] == "ratios_screener.csv":
            ratios.loc[["F005", "F018"], "pe"] = ratios.loc["F031", "roe"] = np.nan
        return ratios
    if case["form"] == "french_daily.csv":
        return read_reference("prices").pct_change().where(read_reference("prices_gaps").notna())[1:]
    prices = read_reference("prices_gaps" if case["expect"] == "gaps" else "prices")
    return prices.pct_change() if case["expect"] == "returns" else prices


def check_case(directory, case):
    """Load the file of `case` and check its values. Return the text of its error or diagnostics."""
    if case["expect"] == "refuse":
        with pytest.raises(TrendtuiError) as error:
            load_files(directory / case["form"])
        return str(error.value)
    dataset = load_files(directory / case["form"])
    expected = read_expected_values(directory, case)
    if dataset.series is None:
        pd.testing.assert_frame_equal(
            dataset.numeric_data.rename(columns=case["rename"]), expected, check_names=False
        )
        return join_diagnostics(dataset)
    panel = build_panel(dataset)
    if case["form"] in ("flag_split_4_for_1.csv", "flag_pence_pounds.csv"):
        np.testing.assert_allclose(np.exp(panel.log_prices.T), expected, atol=0.01)
    elif case["expect"] != "flag":
        series = dataset.series.rename(columns=lambda name: case["rename"].get(name, name[:4].upper()))
        assert list(series.index.strftime("%Y-%m-%d")) == list(expected.index)
        np.testing.assert_allclose(series, expected, atol=5.01e-5)
    return join_diagnostics(dataset) + join_diagnostics(panel)


def test_file_formats_match_expected_results(subtests):
    directory = Path(__file__).parents[2] / "data" / "forms"
    for case in json.loads((directory / "forms.json").read_text(encoding="utf-8")):
        with subtests.test(case["form"]):
            text = check_case(directory, case)
            assert [
                fragment for fragment in EXPECTED_FRAGMENTS.get(case["form"], []) if fragment not in text
            ] == []


def test_wide_text_with_ragged_rows_keeps_cells_aligned(tmp_path):
    prices = make_prices([f"T{number:03}" for number in range(250)], 40)
    prices.iloc[5, -2:] = np.nan
    lines = [line.rstrip(",") for line in prices.to_csv().splitlines()]
    assert_series_equal(load_files(write_file(tmp_path, "\n".join([*lines[:9], "", *lines[9:]]))), prices)
    assert_series_equal(load_files(write_file(tmp_path, prices.to_csv(sep=";", decimal=","))), prices)
