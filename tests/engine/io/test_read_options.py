"""Read options override each detection step, and an inapplicable option is rejected."""

import gzip
import io
import os
import sys

import pandas as pd
import pytest

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    RATIOS,
    assert_features_equal,
    assert_series_equal,
    load_files,
    write_file,
)
from trendtui.engine.config import OPTIONS, InMemoryInput
from trendtui.engine.errors import TickerListError, TrendtuiError


def test_diagnostics_reference_existing_options(tmp_path):
    content = LONG_PRICES.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    flags = {diagnostic.option for diagnostic in load_files(write_file(tmp_path, content)).diagnostics} - {""}
    assert flags >= {"--kind", "--header-row", "--decimal", "--date-order", "--id-column", "--price-column"}
    assert flags <= {option.flag for option in OPTIONS.values()}


def test_header_row_overrides_detection(tmp_path):
    years = RATIOS.set_axis(["2020", "2021", "2022", "2023"], axis=1).rename_axis("7")
    assert_features_equal(
        load_files(write_file(tmp_path, "1,2,3,4,5\n" + years.to_csv()), header_row=2, id_column="7"), years
    )


def test_header_row_zero_disables_header(tmp_path):
    assert load_files(write_file(tmp_path, RATIOS.to_csv()), header_row=0).items[0] == "ticker"


def test_skip_lines_excludes_listed_lines(tmp_path):
    assert_series_equal(
        load_files(write_file(tmp_path, PRICES.to_csv() + "2023-01-03,1,2,3,4\n"), skip_lines="2-3,62"),
        PRICES[2:],
    )


def test_orientation_overrides_detection(tmp_path):
    square = RATIOS[:4].set_axis(list("abcd"), axis=1).T
    path = write_file(tmp_path, square.to_csv())
    assert_features_equal(load_files(path, orientation="upright"), square)
    assert_features_equal(load_files(path, orientation="sideways"), square.T)


def test_date_column_overrides_detection(tmp_path):
    frame = LONG_PRICES.assign(settled=LONG_PRICES.Date + pd.Timedelta("7D"))
    assert_series_equal(
        load_files(write_file(tmp_path, frame.to_csv(index=False)), date_column="settled"),
        PRICES.shift(7, freq="D"),
    )


def test_as_features_includes_code_column(tmp_path):
    frame = RATIOS.assign(branch_no=[3, 9] * 20)
    assert_features_equal(load_files(write_file(tmp_path, frame.to_csv()), as_features="branch_no"), frame)


@pytest.mark.parametrize(
    ("source", "option", "value"),
    [
        *[
            ("dow", option, value)
            for option, value in (("sheet", "a"), ("kind", "returns"), ("decimal", "comma"))
        ],
        (RATIOS, "price_column", "pe"),
        (RATIOS, "sheet", "a"),
        (RATIOS, "encoding", "cp1252"),
        (PRICES, "price_column", "Close"),
        (PRICES, "as_features", "ALDA"),
        (PRICES, "date_column", "when"),
    ],
)
def test_inapplicable_option_is_rejected(source, option, value):
    with pytest.raises(TrendtuiError, match="--" + option.replace("_", "-")):
        load_files(source if isinstance(source, str) else InMemoryInput("data", source), **{option: value})


@pytest.mark.parametrize(
    "content",
    [
        "AAPL\nMSFT\nLOW\n",
        "AAPL, MSFT, BRK.B\n",
        "Symbol,Name\nAAPL,Apple\nMSFT,Microsoft\n",
        "aapl msft nvda",
    ],
)
def test_ticker_list_error_suggests_download(tmp_path, content):
    with pytest.raises(TickerListError, match=r"trendtui download \S*data\.csv --out prices\.csv"):
        load_files(write_file(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [PRICES.to_csv().encode(), gzip.compress(LONG_PRICES.to_csv().encode()), PRICES.to_parquet()],
    ids=["text", "gzip", "parquet"],
)
def test_standard_input_can_be_reread(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_series_equal(load_files("-"))
    assert_series_equal(load_files("-", kind="prices"))


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="requires /dev/fd")  # noqa: PTH112
def test_pipe_is_read_by_descriptor_path():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, PRICES[:20].to_csv().encode())
    os.close(write_descriptor)
    assert_series_equal(load_files(f"/dev/fd/{read_descriptor}"), PRICES[:20])
    os.close(read_descriptor)


def test_holdings_as_data_error_suggests_holdings_option(tmp_path):
    path = write_file(
        tmp_path, "Symbol,Quantity,Last Price,Current Value\nAAPL,10,150.5,1505\nMSFT,4,300.5,1202\n"
    )
    with pytest.raises(TickerListError, match="--holdings"):
        load_files(path)
    assert load_files(path, kind="features").items == ("AAPL", "MSFT")
