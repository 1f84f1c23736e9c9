import html
import re
from collections import Counter

import pytest

import trendtui


@pytest.fixture(scope="module")
def report_html(tmp_path_factory):
    def review(study):
        items = study.review(sample=14).queue.index
        return study.review(
            sample=14, decisions=dict(zip(items, ["ok", "<b>idle</b> cash"] * 7, strict=True))
        ).study

    earlier = review(trendtui.analyze("account-values", end="2025-09", where="excess_return < -2%"))
    later = review(trendtui.analyze("account-values").compare(earlier).study)
    path = tmp_path_factory.mktemp("report") / "report.html"
    later.report(path, since=earlier, note="We propose a <monthly> sweep.")
    return path.read_text()


def test_report_has_every_section_for_committee(report_html):
    titles = re.findall(r"<h2>(.*?)</h2>", report_html)
    expected = [
        "The selection",
        "The groups",
        "The review",
        "What changed",
        "Sign-off",
        "The review, item by item",
    ]
    assert [title for title in titles if title in expected] == expected
    assert "14 of 14 sampled items reviewed" in report_html and "A rule of thumb" in report_html


def test_report_escapes_note_and_decisions(report_html):
    assert html.escape("We propose a <monthly> sweep.") in report_html
    assert html.escape("<b>idle</b> cash") in report_html and "<b>idle" not in report_html


def test_report_prints_no_paragraph_or_row_twice(report_html):
    before_appendices = report_html.partition("Appendix A.")[0]
    paragraphs = re.findall(r"<p[ >].*?</p>", report_html)
    rows = re.findall(r"<tr><td.*?</tr>", before_appendices)
    assert len(paragraphs) > 30 and len(rows) > 30
    assert [text for text, count in Counter(paragraphs + rows).items() if count > 1] == []


def test_report_says_that_unsaved_decisions_need_saving(report_html):
    assert "First save the analysis" in report_html and "--decisions" not in report_html
