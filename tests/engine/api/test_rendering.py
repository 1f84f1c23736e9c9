"""Tests that the Python API spells option references as keywords, and never changes users' text."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trendtui
from trendtui.engine.api import StudyResult
from trendtui.engine.commands.result import BaseResult
from trendtui.engine.messages import Message
from trendtui.engine.reporting.blocks import Column, Heading, Paragraph, SideBySide, Span, TableBlock
from trendtui.estimators import Groups

USER_TEXT = "Sold --to cover"
MESSAGE = Message("{name} needs --from", name=USER_TEXT)
RENDERED_MESSAGE = f"{USER_TEXT} needs start"
ARCHIVE_PATH = Path(__file__).parents[1] / "saved" / "format-3-ratios.trendtui"


class MessageResult(BaseResult):
    """A result that has `MESSAGE` in 6 parts of its page, and in its record."""

    def build_page(self):
        columns = [Column("value", [MESSAGE]), Column("lazy", [0], lambda row: Span(MESSAGE, "warn"))]
        return [
            Heading(MESSAGE),
            Paragraph(MESSAGE),
            SideBySide([Paragraph(Span(MESSAGE, "warn"))], [Paragraph(MESSAGE)]),
            TableBlock("messages", columns),
        ]

    def to_record(self):
        return {"warnings": [MESSAGE], "failed": ({"reason": MESSAGE},)}


@pytest.fixture
def ratios():
    values = np.random.default_rng(0).normal(size=(90, 3)) + 8 * np.eye(3)[np.arange(90) % 3]
    items = [USER_TEXT, *(f"firm{row}" for row in range(1, 90))]
    return pd.DataFrame(values, items, ["margin", "debt", "cash"])


def test_page_renders_only_option_references():
    result = StudyResult(MessageResult())
    assert repr(result).count(RENDERED_MESSAGE) == result._repr_html_().count(RENDERED_MESSAGE) == 6
    assert result.warnings == [RENDERED_MESSAGE]


def test_details_and_tables_hold_plain_strings_with_flags():
    result = StudyResult(MessageResult())
    details, table = result.details, result.tables["messages"]
    for text in (details["warnings"][0], details["failed"][0]["reason"], table.loc[0, "value"]):
        assert type(text) is str and text == f"{USER_TEXT} needs --from"


def test_cluster_name_containing_flag_is_unchanged():
    study = trendtui.load(ARCHIVE_PATH)
    assert USER_TEXT in study.groups["name"].tolist()
    for result in (study, study.run("cluster")):
        assert USER_TEXT in repr(result) and USER_TEXT in result._repr_html_()


def test_item_name_containing_flag_is_unchanged(ratios):
    ratios.loc[USER_TEXT, "cash"] = 1e6
    study = trendtui.analyze(ratios, k=3)
    result = study.run("misfits")
    assert USER_TEXT in repr(result) and result.values_to_check["item"].tolist() == [USER_TEXT]


def test_file_name_containing_flag_is_unchanged_in_error(ratios, tmp_path):
    path = tmp_path / f"{USER_TEXT}.trendtui"
    path.write_text("existing")
    with pytest.raises(trendtui.TrendtuiError, match=f"{USER_TEXT}.*pass force") as error_info:
        trendtui.analyze(ratios, k=3).save(path)
    assert "--force" not in str(error_info.value)


def test_option_value_containing_flag_is_unchanged_in_error(ratios):
    with pytest.raises(trendtui.TrendtuiError, match=f"^start cannot be '{USER_TEXT}'"):
        trendtui.analyze(ratios, start=USER_TEXT)
    with pytest.raises(trendtui.TrendtuiError, match=f"^scaling cannot be '{USER_TEXT}'"):
        Groups(scaling=USER_TEXT).fit(ratios)
