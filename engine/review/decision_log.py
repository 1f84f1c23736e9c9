"""Reads and extends `Analysis.decisions`, the append-only log of the decisions of every period.

A period is identified by its review date or, for a table without dates, by the hash of its data. Within a period, an
item's latest entry applies.
"""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

from ..analysis import Analysis, Decision
from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_count
from ..io import DecisionRow, read_decision_rows
from ..progress import ProgressMonitor

DEFAULT_DECISIONS = ("ok", "escalate")


def get_review_date(analysis: Analysis) -> datetime.date | None:
    """Return the date of the latest data in `analysis`, or None for a table without dates."""
    return analysis.as_of if analysis.preprocessed.panel else analysis.dataset.latest_date


def _is_in_current_period(analysis: Analysis, record: Decision) -> bool:
    """Return whether `record` belongs to the period of `analysis`."""
    review_date = get_review_date(analysis)
    return record.as_of == review_date if review_date else record.data_sha256 == analysis.digest


def get_current_decisions(analysis: Analysis) -> dict[str, Decision]:
    """Return the latest entry of each item in the period of `analysis`. Its `decision` may be empty."""
    return {record.item: record for record in analysis.decisions if _is_in_current_period(analysis, record)}


def has_unsaved_decisions(analysis: Analysis) -> bool:
    """Return whether this period has decisions that come neither from a saved analysis nor from `--decisions`."""
    new_records = set(analysis.decisions).difference(analysis.saved_decisions)
    has_file = isinstance(analysis.config.review.decisions_file, str)
    return not has_file and any(_is_in_current_period(analysis, record) for record in new_records)


def list_earlier_decisions(analysis: Analysis) -> dict[str, list[Decision]]:
    """Return each item's final decision or note in each earlier period, the latest period first."""
    review_date = get_review_date(analysis)
    final_records = {
        (record.item, record.as_of or record.data_sha256): record
        for record in analysis.decisions
        if not (
            _is_in_current_period(analysis, record)
            or (review_date and record.as_of and record.as_of > review_date)
        )
    }
    records_by_item: dict[str, list[Decision]] = {}
    for record in sorted(final_records.values(), key=lambda record: record.as_of or record.date)[::-1]:
        if record.decision or record.note:
            records_by_item.setdefault(record.item, []).append(record)
    return records_by_item


def list_item_decisions(analysis: Analysis, item: str) -> tuple[Decision | None, list[Decision]]:
    """Return the entry of `item` in this period, and its decisions in earlier periods, the latest first."""
    analysis = replace(
        analysis, decisions=tuple(record for record in analysis.decisions if record.item == item)
    )
    return get_current_decisions(analysis).get(item), list_earlier_decisions(analysis).get(item, [])


def list_decision_names(analysis: Analysis) -> list[str]:
    """Return `DEFAULT_DECISIONS`, followed by the other decisions of the log in order of first use."""
    return list(_map_spellings(analysis).values())


def _map_spellings(analysis: Analysis) -> dict[str, str]:
    """Map the lowercase form of the default and the logged decisions to one spelling, preferring the log's."""
    spellings = {name.casefold(): name for name in DEFAULT_DECISIONS}
    return spellings | {
        record.decision.casefold(): record.decision for record in analysis.decisions if record.decision
    }


def create_decision(analysis: Analysis, item: str, decision: str, note: str = "") -> Decision:
    """Return a log entry for `item` in the period of `analysis`, dated today. An empty `decision` withdraws one."""
    return _create_entry(analysis, item, decision, note, _map_spellings(analysis))


def _create_entry(
    analysis: Analysis, item: str, decision: str, note: str, spellings: dict[str, str]
) -> Decision:
    """Return an entry whose `decision` has the letter case in `spellings`, to which a new decision is added."""
    decision, note = " ".join(decision.split()), " ".join(note.split())
    return Decision(
        item,
        spellings.setdefault(decision.casefold(), decision),
        note,
        datetime.date.today(),
        datetime.datetime.now(datetime.UTC),
        get_review_date(analysis),
        analysis.digest,
    )


def merge_decisions(analysis: Analysis, records: Iterable[Decision]) -> Analysis:
    """Return `analysis` with those `records` that its log lacks, in order of `recorded_at`."""
    log = tuple(sorted(dict.fromkeys((*analysis.decisions, *records)), key=attrgetter("recorded_at")))
    return analysis if log == analysis.decisions else replace(analysis, decisions=log)


def inherit_decisions(earlier: Analysis, later: Analysis) -> Analysis:
    """Return `later` with the log of `earlier`.

    If either dataset identifies its items by row number, only the entries of the period of `later` are inherited,
    because a row number may be another item in another period.
    """
    if earlier.decisions and (earlier.dataset.has_positional_ids or later.dataset.has_positional_ids):
        return merge_decisions(
            later, (record for record in earlier.decisions if _is_in_current_period(later, record))
        )
    return merge_decisions(later, earlier.decisions)


def merge_applicable_decisions(analysis: Analysis, records: Sequence[Decision]) -> Analysis:
    """Return `analysis` with those `records` that are about its items.

    If the items are identified by row number, the records of other periods are omitted.
    """
    if not records:
        return analysis
    items, has_stable_ids = set(analysis.dataset.items), not analysis.dataset.has_positional_ids
    return merge_decisions(
        analysis,
        (
            record
            for record in records
            if record.item in items and (has_stable_ids or _is_in_current_period(analysis, record))
        ),
    )


def import_decisions(analysis: Analysis, monitor: ProgressMonitor) -> Analysis:
    """Return `analysis` with the rows of `--decisions` in its log, and with diagnostics on how they were read.

    An empty cell never erases a decision or a note, and a row that changes neither keeps its date.
    """
    config = analysis.config
    assert config.review.decisions_file
    rows, diagnostics = read_decision_rows(
        config.review.decisions_file, analysis.dataset.items, config.source.read_options, monitor
    )
    review_date, spellings = get_review_date(analysis), _map_spellings(analysis)
    previous_by_key = {
        (record.item, record.as_of): record
        for record in analysis.decisions
        if record.as_of or _is_in_current_period(analysis, record)
    }
    new_records, replacements, other_period_count = [], [], 0
    for row in rows:
        as_of = row.as_of or review_date
        previous = previous_by_key.get((row.item, as_of))
        record = _create_imported_entry(analysis, row, previous, spellings)
        record = replace(record, as_of=as_of, data_sha256=analysis.digest if as_of == review_date else "")
        other_period_count += as_of != review_date
        if previous and (record.decision, record.note) == (previous.decision, previous.note):
            continue
        if previous and previous.decision not in ("", record.decision):
            replacements.append(f"{row.item} ({previous.decision} to {record.decision})")
        new_records.append(record)
    diagnostics += build_list_diagnostics("suspicious", "The file replaced these decisions", replacements)
    if other_period_count:
        message = (
            f"The as_of column puts {format_count(other_period_count, 'row')} of decisions in another period. "
            "They are shown beside their items, but are not in this period's estimates."
        )
        diagnostics.append(Diagnostic("unmatched", message))
    return replace(merge_decisions(analysis, new_records), decision_diagnostics=tuple(diagnostics))


def _create_imported_entry(
    analysis: Analysis, row: DecisionRow, previous: Decision | None, spellings: dict[str, str]
) -> Decision:
    """Return the entry for `row`, with its empty cells filled from the item's `previous` entry."""
    decision = row.decision or (previous.decision if previous else "")
    note = row.note or (previous.note if previous else "")
    record = _create_entry(analysis, row.item, decision, note, spellings)
    if not (decision or note):
        return replace(record, recorded_at=Decision.LISTING_TIME)
    # A row that was exported and then edited still has the date of the decision that it replaces.
    is_date_outdated = previous and previous.decision and row.date and row.date <= previous.date
    return replace(record, date=row.date) if row.date and not is_date_outdated else record
