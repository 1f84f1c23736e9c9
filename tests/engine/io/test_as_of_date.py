"""`--to` filters a dated feature table to the rows up to a date."""

from datetime import date
from pathlib import Path

import pytest

import trendtui
from trendtui.engine import TrendtuiError
from trendtui.engine.config import AnalysisConfig, DataSource, apply_options
from trendtui.engine.io import read_dataset
from trendtui.engine.pipeline.loader import open_analysis

RATIOS_CSV = """ticker,reported,margin,leverage
AAA,2020-03-31,1.5,5
AAA,2020-06-30,2.5,6
BBB,2020-02-10,3.5,7
BBB,2020-07-01,4.5,8
CCC,2020-05-05,5.5,2
DDD,2020-08-05,6.5,1
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "ratios.csv").write_text(RATIOS_CSV)
    return str(tmp_path / "ratios.csv")


def open_as_of(path, day, earlier=None):
    return open_analysis(apply_options(AnalysisConfig(DataSource((path,))), {"to": day}), earlier=earlier)


def test_as_of_selects_latest_row_per_item(path):
    june = open_as_of(path, "2020-06-30")
    assert june.dataset.numeric_data["margin"].to_dict() == {"AAA": 2.5, "BBB": 3.5, "CCC": 5.5}
    assert open_as_of(path, "2020-03", earlier=june).dataset.numeric_data["margin"].to_dict() == {
        "AAA": 1.5,
        "BBB": 3.5,
    }


def test_stale_items_are_reported(path):
    assert not any(
        "over a year" in diagnostic.message for diagnostic in open_as_of(path, "2020-12").dataset.diagnostics
    )
    Path(path).write_text(f"{RATIOS_CSV}AAA,2022-03-31,2.0,6\n")
    [stale_warning] = (
        diagnostic
        for diagnostic in open_as_of(path, "2022").dataset.diagnostics
        if "over a year" in diagnostic.message
    )
    assert (
        stale_warning.is_warning
        and "BBB (2020-" in stale_warning.message
        and "AAA" not in stale_warning.message
    )


def test_stale_items_are_reported_in_long_panel(path):
    quarters = [f"{year}-{month:02}-28" for year in range(2010, 2020) for month in (3, 6, 9, 12)]
    rows = [
        f"{item},{day},{index}.5,{index % 7}\n"
        for item in ("EEE", "FFF")
        for index, day in enumerate(quarters)
    ]
    Path(path).write_text(RATIOS_CSV + "".join(rows[:-8]))
    [stale_warning] = (
        diagnostic
        for diagnostic in open_as_of(path, "2020").dataset.diagnostics
        if "over a year" in diagnostic.message
    )
    assert "FFF (2017-12-28)" in stale_warning.message and "EEE" not in stale_warning.message


@pytest.mark.parametrize("id_variant", ["aaa", "AAA.", "ＡＡＡ"])
def test_id_variants_merge_unless_dates_overlap(path, id_variant):
    Path(path).write_text(
        f"{RATIOS_CSV}{id_variant},2020-09-30,9.5,6\nbbb,2020-07-01,0.5,3\n", encoding="utf-8"
    )
    margins = open_as_of(path, "2020").dataset.numeric_data["margin"].to_dict()
    assert margins == {"AAA": 9.5, "BBB": 4.5, "bbb": 0.5, "CCC": 5.5, "DDD": 6.5}


def test_inapplicable_as_of_date_is_rejected(path, tmp_path):
    with pytest.raises(TrendtuiError, match="its first reported is 2020-02-10"):
        open_as_of(path, "2019")
    with pytest.raises(TrendtuiError, match="no column of dates"):
        open_as_of("accounts", "2020")
    trendtui.analyze(path, end="2020-06-30").save(tmp_path / "june.trendtui")
    assert len(trendtui.load(tmp_path / "june.trendtui").labels) == 3
    with pytest.raises(TrendtuiError, match="does not apply"):
        open_as_of(str(tmp_path / "june.trendtui"), "2020-03-31")


def test_dated_table_matches_rereading_without_file_access(path, tmp_path):
    (info_path := tmp_path / "info.csv").write_text("ticker,sector\nAAA,Energy\nBBB,Energy\nCCC,Utilities\n")
    source, day = DataSource((path,), str(info_path)), date(2020, 6, 30)
    expected, table = read_dataset(source, as_of=day), read_dataset(source).dated_table
    Path(path).unlink()
    info_path.unlink()
    dataset = table.build_dataset(day)
    assert len(table.dates) == 6 and dataset.latest_date == day
    assert dataset.numeric_data.equals(expected.numeric_data) and dataset.sector_column == "sector"
    assert dataset.diagnostics == expected.diagnostics
