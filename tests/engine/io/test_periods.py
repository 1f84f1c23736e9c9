"""A dated feature table gives each open item's latest period."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from trendtui.engine.config import DataSource
from trendtui.engine.io import read_dataset

QUARTER_ENDS = pd.date_range("2022-09-30", periods=4, freq="QE")
ITEMS = [f"F{number:02}" for number in range(30)]


@pytest.fixture
def panel():
    """Four quarters of 30 items. `margin` is the quarter's index plus 0.5."""
    frame = pd.MultiIndex.from_product([ITEMS, QUARTER_ENDS], names=["ticker", "date"]).to_frame(index=False)
    return frame.assign(margin=np.tile(np.arange(4) + 0.5, 30), leverage=np.random.default_rng(0).random(120))


@pytest.fixture
def read_margins(tmp_path):
    def read(frame, as_of=None):
        frame.to_csv(path := tmp_path / "panel.csv", index=False)
        dataset = read_dataset(DataSource((str(path),)), as_of=as_of)
        assert list(dataset.numeric_data) == ["margin", "leverage"]
        return dataset.numeric_data["margin"].to_dict()

    return read


def drop_rows(panel, items, first_date):
    return panel[~(panel["ticker"].isin(items) & (panel["date"] >= first_date))]


@pytest.mark.parametrize(
    "formats",
    [
        {"Fiscal Year": "{year}", "Fiscal Period": "Q{quarter}"},
        {"FY": "{year}", "Qtr": "{quarter}"},
        {"FY": "FY{short_year}", "FQ": "{quarter}Q"},
        {"fyearq": "{year}", "fqtr": "{quarter}"},
        {"Yr": "{year}", "Month": "{day:%b}"},
        {"Year": "{year}", "Month": "{day.month}"},
        {"Year": "{year}", "Month": "{day.month}", "Day": "{day.day}"},
        {"Period": "{quarter}Q{short_year}"},
        {"Quarter": "FY{year} Q{quarter}"},
    ],
    ids=str,
)
def test_period_parts_date_a_row(panel, read_margins, formats):
    days = panel.pop("date")
    for name, template in formats.items():
        panel[name] = [
            template.format(day=day, year=day.year, short_year=day.year % 100, quarter=day.quarter)
            for day in days
        ]
    assert read_margins(panel) == dict.fromkeys(ITEMS, 3.5)
    assert read_margins(panel, date(2023, 3, 31)) == dict.fromkeys(ITEMS, 2.5)


@pytest.mark.parametrize("names", [("period_end", "filing_date"), ("datadate", "rdq"), ("bilanz", "eingang")])
def test_restatement_replaces_only_its_period(panel, read_margins, names):
    delays = pd.to_timedelta(30 + np.arange(120) % 9, unit="D")
    panel.insert(1, "filed", panel["date"] + delays)
    restated = panel.loc[[0, 7]].assign(filed=pd.Timestamp("2023-12-15"), margin=9.5)
    frame = pd.concat([panel, restated]).rename(columns=dict(zip(("date", "filed"), names, strict=True)))
    assert read_margins(frame) == dict.fromkeys(ITEMS, 3.5) | {"F01": 9.5}
    assert read_margins(frame, date(2023, 9, 30)) == dict.fromkeys(ITEMS, 3.5)


@pytest.mark.parametrize("first_missing_date", QUARTER_ENDS[1:])
def test_closed_items_are_left_out(panel, read_margins, first_missing_date):
    frame = drop_rows(panel, ITEMS[:5], first_missing_date)
    assert list(read_margins(frame)) == ITEMS[5:]
    assert list(read_margins(frame, QUARTER_ENDS[0].date())) == ITEMS


def test_item_with_closing_statement_is_left_out(panel, read_margins):
    panel.loc[3, "date"] = pd.Timestamp("2023-05-17")
    assert list(read_margins(panel)) == ITEMS[1:]


def test_irregular_dates_close_no_item(panel, read_margins):
    panel["date"] -= pd.to_timedelta(np.random.default_rng(0).integers(80, size=120), unit="D")
    assert list(read_margins(drop_rows(panel, ITEMS[:5], "2022-10-01"))) == ITEMS


def test_incomplete_last_period_closes_no_item(panel, read_margins):
    assert list(read_margins(drop_rows(panel, ITEMS[:15], QUARTER_ENDS[3]))) == ITEMS


def test_late_filer_is_not_closed(panel, read_margins):
    panel["filing_date"] = panel["date"] + pd.Timedelta(days=35)
    frame = drop_rows(drop_rows(panel, ["F00"], QUARTER_ENDS[2]), ["F01"], QUARTER_ENDS[3])
    assert list(read_margins(frame)) == ITEMS[1:]


def test_semiannual_item_is_not_closed(panel, read_margins):
    assert list(read_margins(panel.drop([1, 3]))) == ITEMS


@pytest.mark.parametrize("date_format", ["%YQ{quarter}", "Q{quarter} %Y", "%Y-%m", "%b %Y", "%Y%m"])
def test_unfinished_period_is_left_out(panel, read_margins, date_format):
    frame = panel.assign(
        date=[day.strftime(date_format.format(quarter=day.quarter)) for day in panel["date"]]
    )
    assert set(read_margins(frame, date(2023, 3, 15)).values()) == {1.5}
    assert set(read_margins(frame, date(2023, 3, 31)).values()) == {2.5}


def test_two_digit_years_span_century(panel, read_margins):
    frame = panel.drop(columns="date").assign(FY=np.tile(["FY98", "FY99", "FY00", "FY01"], 30))
    assert set(read_margins(frame).values()) == {3.5}
