"""Tests of the evaluation of a filter on columns."""

import operator
import re

import numpy as np
import pandas as pd
import pytest

from trendtui.engine.config import parse_filter
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.preprocessing import match_items

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
REGIONS = ["East", "North West", "Île", "a.*"]
COLUMNS = {
    "fee": np.array([0.01, 0.07, np.nan]),
    "cash_pct": np.array([0.2, 0.5, 0.9]),
    "spread_bps": np.array([10.0, 25.0, 300.0]),
    "Market Cap": np.array([250_000.0, 1e6, 2e9]),
    "is_active": np.array([1.0, 0.0, np.nan]),
    "region": np.array(["East", "West", None], dtype=object),
    "opened": np.array(["31/12/2019", "15/06/2020", ""]),
    "closed": np.array(["01/02/2020", "03/04/2020", "02/01/2020"]),
}


def generate_condition(generator: np.random.Generator, frame: pd.DataFrame) -> tuple[str, pd.Series]:
    """Return the text of a random condition, and its mask as pandas computes it."""
    symbol = generator.choice(list(OPERATORS))
    compare, regions = OPERATORS[symbol], frame["region"].str.casefold()
    first_region, second_region = generator.choice(REGIONS, 2).tolist()
    is_listed = regions.isin([first_region.casefold(), second_region.casefold()])
    percent, day = int(generator.integers(-9, 9)), generator.choice(frame["opened"].dropna())
    column = generator.choice(list(frame))
    conditions = [
        (f"fee {symbol} {percent}%", compare(frame["fee"], percent / 100) & frame["fee"].notna()),
        (f"FEE not in ({percent}%, 0)", ~frame["fee"].isin([percent / 100, 0]) & frame["fee"].notna()),
        (f"opened {symbol} {day}", compare(pd.to_datetime(frame["opened"]), day) & frame["opened"].notna()),
        (f"region = {first_region.upper()}", regions == first_region.casefold()),
        (f"region != '{first_region}'", (regions != first_region.casefold()) & regions.notna()),
        (f"region in ({first_region}, {second_region.lower()})", is_listed),
        (f"region not in ({first_region}, {second_region})", ~is_listed & regions.notna()),
        ("region contains .*", regions.str.contains(".*", regex=False)),
        (f"{column} is missing", frame[column].isna()),
        (f"{column} is not missing", frame[column].notna()),
    ]
    return conditions[generator.integers(len(conditions))]


@pytest.mark.parametrize("seed", range(4))
def test_mask_equals_pandas_mask(seed):
    generator, row_count = np.random.default_rng(seed), 300
    days = np.datetime64("2020-01-01") + generator.integers(0, 60, row_count)
    frame = pd.DataFrame(
        {
            "fee": generator.integers(-9, 9, row_count) / 100,
            "region": generator.choice(REGIONS, row_count),
            "opened": days.astype(str),
        }
    ).mask(generator.random((row_count, 3)) < 0.1)
    columns = {name: values.to_numpy() if seed % 2 else values for name, values in frame.items()}
    for _ in range(100):
        texts, masks = zip(
            *(generate_condition(generator, frame) for _ in range(generator.integers(1, 4))), strict=True
        )
        text = " and ".join(texts)
        assert np.array_equal(match_items(parse_filter(text), columns), np.all(masks, axis=0)), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fee = 7%", [1]),
        ("fee <= 100bps", [0]),
        ("market_cap = 250,000", [0]),
        ("market cap between 1e6 and $2B", [1, 2]),
        ("is_active = no", [1]),
        ("opened > 2019", [1]),
        ("opened <= 2020-06", [0, 1]),
        ("opened = 2020", [1]),
        ("opened != 2019-12-31", [1]),
        ("Annual Charge > 5%", [1]),
    ],
)
def test_values_take_the_column_type(text, expected):
    assert (
        np.flatnonzero(match_items(parse_filter(text), COLUMNS, {"annual charge": "fee"})).tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cash_pct > 5%", "Write 5 if it is in percent, or 0.05 if it holds fractions"),
        ("spread_bps > 1%", "Write 100 if it is in basis points"),
        ("Market Cap > 5%", "most of its values exceed 1"),
        ("regoin = East", "Did you mean region?"),
        ("zzz = 1", "The columns are fee, cash_pct"),
        ("region in (East, Wst)", "no item has the value Wst. The nearest is West"),
        ("region != Mars", "The values are East, West"),
        ("region < M", "the column holds text"),
        ("fee = high", "high is not one"),
        ("fee = nan", "`is missing`"),
        ("fee contains 1", "is for text"),
        ("opened < 2020-13", "year first"),
        ("closed < 2021", "either the day or the month first"),
    ],
)
def test_invalid_comparison_names_remedy(text, expected):
    with pytest.raises(TrendtuiError, match=re.escape(expected)):
        match_items(parse_filter(text), COLUMNS)


def test_absent_value_can_be_allowed():
    mask = match_items(parse_filter("region in (East, Mars)"), COLUMNS, allow_absent_values=True)
    assert mask.tolist() == [True, False, False]
