"""A data frame loads to the same dataset as the equivalent file."""

import numpy as np
import pandas as pd
import pytest

from tests.support.io_data import (
    LONG_PRICES,
    PRICES,
    RATIOS,
    SECTORS,
    assert_features_equal,
    assert_series_equal,
    load_files,
    write_file,
)
from trendtui.engine.config import InMemoryInput
from trendtui.engine.errors import TrendtuiError

MULTI_FIELD_PRICES = pd.concat(
    {"Close": PRICES, "Volume": (PRICES * 999).round()}, axis=1, names=["Price", "Ticker"]
)
MONTHLY_PRICES = PRICES.set_axis(pd.period_range("2015-01", periods=len(PRICES), freq="M"))
FRAMES = {
    "dates": PRICES,
    "unnamed dates": PRICES.rename_axis(None),
    "dates in a column": PRICES.reset_index(),
    "dates as text": PRICES.set_axis(PRICES.index.strftime("%d/%m/%Y")),
    "date objects": PRICES.set_axis(PRICES.index.date),
    "time zone": PRICES.tz_localize("Asia/Tokyo"),
    "months": MONTHLY_PRICES,
    "quarters": MONTHLY_PRICES.set_axis(pd.period_range("2001Q1", periods=len(PRICES), freq="Q")),
    "returns": PRICES.pct_change(),
    "numbered series": PRICES.set_axis([10107, 14593, 84788, 93436], axis=1),
    "long": LONG_PRICES,
    "long, indexed": LONG_PRICES.set_index(["Date", "ticker"]),
    "long, categorical": LONG_PRICES.astype({"ticker": "category"}),
    "long, filtered": LONG_PRICES[LONG_PRICES.ticker != "BRIX"],
    "yfinance by column": MULTI_FIELD_PRICES,
    "yfinance by ticker": MULTI_FIELD_PRICES.swaplevel(axis=1).sort_index(axis=1),
    "tickers by dates": PRICES.T,
    "ratios": RATIOS.assign(sector=pd.Categorical(SECTORS), audited=RATIOS.pe > 18),
    "ratios, ids in a column": RATIOS.reset_index(),
    "ratios without ids": RATIOS.reset_index(drop=True),
    "ratios, numbered ids": RATIOS.set_axis(pd.Index(np.arange(40) * 7 + 1000, name="permno")),
    "ratios, nullable": RATIOS.convert_dtypes().assign(staff=pd.array([None, *range(50, 89)])),
    "ratios, mixed objects": RATIOS.astype(object).assign(pe=["n/a", *RATIOS.pe[1:]]),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frame_loads_like_csv_without_mutation(tmp_path, name):
    frame = FRAMES[name].copy(deep=True)
    from_frame = load_files(InMemoryInput("frame", frame))
    from_file = load_files(
        write_file(tmp_path, frame.to_csv(index=not isinstance(frame.index, pd.RangeIndex)))
    )
    assert (from_frame.kind, from_frame.categorical_columns) == (
        from_file.kind,
        from_file.categorical_columns,
    )
    for attribute in ("series", "numeric_data", "text_data", "volume"):
        if getattr(from_file, attribute) is not None:
            pd.testing.assert_frame_equal(
                getattr(from_frame, attribute), getattr(from_file, attribute), check_exact=True
            )
    pd.testing.assert_frame_equal(frame, FRAMES[name])


def test_negative_price_is_masked_without_mutation():
    frame = PRICES.copy()
    frame.iloc[3, 0] = -1.0
    assert_series_equal(load_files(InMemoryInput("frame", frame)), frame.where(frame > 0))
    assert frame.iloc[3, 0] == -1


def test_integer_index_becomes_item_ids():
    frame = RATIOS.set_axis(pd.Index(np.arange(40) * 7 + 1000, name="borrower"))
    assert_features_equal(load_files(InMemoryInput("frame", frame)), frame.rename(index=str))


def test_pandas_series_joins_as_info():
    sectors = pd.Series(list("abab"), PRICES.columns, name="sector")
    dataset = load_files(InMemoryInput("prices", PRICES), info=InMemoryInput("info", sectors))
    assert dataset.text_data[dataset.sector_column].tolist() == list("abab")


def test_empty_frame_is_rejected():
    with pytest.raises(TrendtuiError, match="prices is empty"):
        load_files(InMemoryInput("prices", PRICES[:0]))
