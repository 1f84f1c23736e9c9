"""Distinguishes tickers from field names and summary labels, and ID or code columns from features."""

import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import (
    PRICES,
    RATIOS,
    SECTORS,
    assert_features_equal,
    assert_series_equal,
    join_diagnostics,
    load_files,
    write_file,
)
from trendtui.engine.io.cross_section.leakage import check_label_leakage

COMPANIES = [f"Firm {number} Holdings" for number in range(len(RATIOS))]


@pytest.mark.parametrize(
    "names",
    [
        ["PX", "LOW", "AAPL", "MSFT"],
        ["PX", "LOW", "HIGH", "OPEN"],
        ["SUM", "AVG", "MAX", "NAV"],
        ["PX", "NAV", "MID", "OPEN"],
        ["px", "low", "open", "aapl"],
    ],
    ids=",".join,
)
def test_keyword_like_tickers_are_read_as_series(tmp_path, names):
    prices = PRICES.set_axis(names, axis=1)
    assert_series_equal(load_files(write_file(tmp_path, prices.to_csv())), prices)


def test_uppercase_fields_are_detected_by_value(tmp_path):
    for item, close in PRICES.items():
        write_file(
            tmp_path,
            pd.DataFrame({"HIGH": close * 1.01, "LOW": close * 0.98, "PX": close}).to_csv(),
            f"{item}.csv",
        )
    assert_series_equal(load_files(tmp_path))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_total_column_is_excluded_from_series(tmp_path, is_transposed):
    frame = PRICES.assign(SUM=PRICES.sum(axis=1))
    assert_series_equal(load_files(write_file(tmp_path, (frame.T if is_transposed else frame).to_csv())))


@pytest.mark.parametrize("name", ["SUM", "LOW", "HIGH", "MAX", "AVG", "PX"])
@pytest.mark.parametrize("row", [0, 20, 39])
def test_keyword_like_tickers_are_read_as_items(tmp_path, name, row):
    frame = RATIOS.rename({RATIOS.index[row]: name})
    assert_features_equal(load_files(write_file(tmp_path, frame.to_csv())), frame)


def test_company_named_total_is_read_as_item(tmp_path):
    frame = RATIOS.set_axis(pd.Index([*COMPANIES[2:], "Total System Services", "Total"], name="Company"))
    assert_features_equal(load_files(write_file(tmp_path, frame.to_csv())), frame)


@pytest.mark.parametrize(
    ("label", "statistic"),
    [("SUM", "sum"), ("LOW", "min"), ("AVG", "mean"), ("", "sum"), ("Energy total", "sum")],
)
def test_summary_row_is_excluded_from_items(tmp_path, label, statistic):
    frame = pd.concat([RATIOS, RATIOS.agg([statistic]).round(3).set_axis([label])]).rename_axis("ticker")
    assert_features_equal(load_files(write_file(tmp_path, frame.to_csv())))


@pytest.mark.parametrize("header", ["Company", "Bank", "Legal name"])
@pytest.mark.parametrize("counter_header", ["id", "No.", ""])
def test_company_names_take_precedence_over_row_numbers(tmp_path, header, counter_header):
    frame = RATIOS.set_axis(pd.Index(COMPANIES, name=header)).reset_index().rename(lambda row: row + 1)
    assert load_files(write_file(tmp_path, frame.to_csv(index_label=counter_header))).items == tuple(
        COMPANIES
    )


def test_name_column_is_detected_under_unknown_header(tmp_path):
    assert (
        load_files(write_file(tmp_path, RATIOS.assign(Borrower=COMPANIES).to_csv())).name_column == "Borrower"
    )


def test_category_encodings_are_reported(tmp_path):
    frame = RATIOS.assign(desk=SECTORS, seg=pd.factorize(SECTORS)[0] * 10, other=np.arange(40) % 2)
    dataset = load_files(write_file(tmp_path, frame.to_csv()))
    assert join_diagnostics(dataset, "suspicious").endswith(": seg (of desk).")
    assert [
        diagnostic.message.split(": ")[1]
        for diagnostic in check_label_leakage(dataset, dataset.text_data.desk.to_dict(), "desk")
    ] == ["seg."]
    assert not check_label_leakage(
        dataset, {item: str(row // 10) for row, item in enumerate(dataset.items)}, None
    )


def test_company_equal_to_previous_row_is_not_total(tmp_path):
    frame = RATIOS.assign(rating=3.5).set_axis(
        pd.Index(["Apple", "Total System Services", *COMPANIES[2:]], name="Company")
    )
    assert_features_equal(load_files(write_file(tmp_path, frame.to_csv())), frame)
