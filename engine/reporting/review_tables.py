"""Presents the review queue, the estimates from its decisions, and the decisions on one item."""

from collections.abc import Sequence

from ..analysis import Analysis, Decision
from ..decomposition import Decomposition
from ..diagnostics import format_count, format_truncated_list
from ..io import is_decision_file_header
from ..labeling import format_cluster_title, get_cluster_id
from ..review import (
    CONFIDENCE_LEVEL,
    QueueEntry,
    ReviewQueue,
    get_review_date,
    list_earlier_decisions,
    list_item_decisions,
)
from .blocks import (
    Block,
    Cell,
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
    build_muted_paragraph,
    get_cluster_style,
)
from .cluster_tables import build_cluster_column
from .formatters import (
    MISSING_TEXT,
    build_item_columns,
    build_numeric_column,
    build_text_column,
    format_integer_percent,
)

MAX_EARLIER_DECISIONS = 4  # on an item's page
MIN_WIDTH_FOR_CLUSTER_NAMES = 36  # in cells; a narrower queue shows only cluster ids
_INTERVAL_HEADER = f"{CONFIDENCE_LEVEL:.0%} interval"


def build_review_headline(queue: ReviewQueue, *, with_estimates: bool = False) -> Paragraph:
    """Return the progress of the review. `with_estimates` adds the overall estimates, clipped to one line."""
    item_count = sum(stratum.size for stratum in queue.strata)
    progress = f"{queue.reviewed_count:,} of {format_count(len(queue.entries), 'sampled item')} reviewed."
    parts: list[Cell] = [Span(progress, "strong")]
    if queue.estimates and with_estimates:
        texts = [
            _format_estimate(estimate.decision, estimate.fraction, estimate.ci)
            for estimate in queue.estimates
        ]
        reviewed_size = sum(stratum.size for stratum in queue.strata if stratum.reviewed_count)
        scope = f"all {item_count:,}" if reviewed_size == item_count else "the groups begun"
        parts.append(f" Estimated for {scope}: {', '.join(texts)}.")
    return Paragraph(*parts, is_clipped=with_estimates)


def _format_interval(ci: tuple[float, float]) -> str:
    return " to ".join(map(format_integer_percent, ci))


def _format_estimate(decision: str, fraction: float, ci: tuple[float, float]) -> str:
    return f"{decision} {format_integer_percent(fraction)} ({100 * ci[0]:.0f}–{100 * ci[1]:.0f})"


def build_estimate_blocks(analysis: Analysis, fit: Decomposition, queue: ReviewQueue) -> Page:
    """Return the overall estimates, those of each cluster, and what limits them."""
    blocks: list[Block] = []
    if queue.estimates:
        blocks += [_build_overall_table(queue), Heading("By group")]
    blocks += [_build_strata_table(analysis, fit, queue), *_build_caveats(analysis, fit, queue)]
    if queue.estimates:
        blocks.append(
            build_muted_paragraph(
                f"Each group counts in proportion to its size. Brackets hold {_INTERVAL_HEADER}s, which allow for "
                "sampling, but not for mistaken decisions."
            )
        )
    return blocks


def _build_overall_table(queue: ReviewQueue) -> TableBlock:
    estimates = queue.estimates
    counts = [
        sum(stratum.decision_counts[estimate.decision] for stratum in queue.strata) for estimate in estimates
    ]
    reviewed_size = sum(stratum.size for stratum in queue.strata if stratum.reviewed_count)
    columns = [
        build_text_column("decision", [estimate.decision for estimate in estimates]),
        build_numeric_column("in the sample", counts, "{:,}".format),
        build_numeric_column(
            "estimate", [estimate.fraction for estimate in estimates], format_integer_percent
        ),
        build_numeric_column(
            _INTERVAL_HEADER, [_format_interval(estimate.ci) for estimate in estimates], str
        ),
        build_numeric_column(
            "items",
            [round(estimate.fraction * reviewed_size) for estimate in estimates],
            "about {:,}".format,
            1,
        ),
    ]
    return TableBlock("overall", columns)


def _build_strata_table(analysis: Analysis, fit: Decomposition, queue: ReviewQueue) -> TableBlock:
    strata = queue.strata

    def format_estimates(index: int) -> str:
        estimates = [
            estimate for estimate in queue.estimates if strata[index].decision_counts[estimate.decision]
        ]
        estimates.sort(key=lambda estimate: -estimate.fraction_by_stratum[index])
        return (
            ", ".join(
                _format_estimate(
                    estimate.decision, estimate.fraction_by_stratum[index], estimate.ci_by_stratum[index]
                )
                for estimate in estimates
            )
            or MISSING_TEXT
        )

    reviewed_texts = [f"{stratum.reviewed_count:,} of {stratum.sample_size:,}" for stratum in strata]
    columns = [
        build_cluster_column(analysis, fit, [stratum.label for stratum in strata]),
        build_numeric_column("size", [stratum.size for stratum in strata], "{:,}".format),
        build_numeric_column("reviewed", reviewed_texts, str),
        Column("estimates", list(map(format_estimates, range(len(strata)))), min_width=20, is_wrapped=True),
    ]
    return TableBlock("by-group", columns)


def list_review_warnings(analysis: Analysis, fit: Decomposition, queue: ReviewQueue) -> list[str]:
    """Return a sentence for each cluster or decision that the estimates leave out."""
    warnings = []
    unreviewed_strata = [stratum for stratum in queue.strata if not stratum.reviewed_count]
    if unreviewed_strata and queue.estimates:
        titles = [format_cluster_title(analysis, fit, stratum.label) for stratum in unreviewed_strata]
        size_text = format_count(sum(stratum.size for stratum in unreviewed_strata), "item")
        warnings.append(
            f"Nothing is reviewed in {format_truncated_list(titles, len(titles))} ({size_text}). The estimates are "
            "of the other groups, and the overall intervals allow for any outcome there."
        )
    if unsampled_items := [record.item for record in queue.unsampled_decisions]:
        warnings.append(
            f"The estimates leave out {format_count(len(unsampled_items), 'decision')} on items outside the sample: "
            f"{format_truncated_list(unsampled_items, 4)}."
        )
    return warnings


def _build_caveats(analysis: Analysis, fit: Decomposition, queue: ReviewQueue) -> Page:
    caveats = [
        Paragraph(Span(text, "warn"), bullet="! ") for text in list_review_warnings(analysis, fit, queue)
    ]
    if queue.estimates and not queue.is_drawn:
        caveats.append(
            build_muted_paragraph(
                "The estimates assume that these items were chosen at random within each group."
            )
        )
    return caveats


def build_queue_table(analysis: Analysis, fit: Decomposition, queue: ReviewQueue) -> TableBlock:
    """Return a row per sampled item. The column of earlier decisions appears only if an item has one."""
    entries = queue.entries
    earlier_by_item = list_earlier_decisions(analysis)
    earlier_texts = [
        _format_dated_decision(records[0]) if (records := earlier_by_item.get(entry.item)) else ""
        for entry in entries
    ]
    dates = [str(entry.record.date) if entry.record and entry.decision else "" for entry in entries]
    columns = [
        *build_item_columns(analysis.dataset, [entry.item for entry in entries], drop_priority=3),
        build_cluster_column(analysis, fit, [entry.label for entry in entries]),
        *([build_text_column("earlier", earlier_texts, drop_priority=2)] if any(earlier_texts) else []),
        build_text_column("decision", [entry.decision for entry in entries]),
        build_text_column("decided", dates, drop_priority=1, min_width=10),
        Column("note", [entry.note for entry in entries], min_width=10, is_wrapped=True),
    ]
    return TableBlock("queue", columns)


def build_queue_window(
    analysis: Analysis,
    fit: Decomposition,
    queue: ReviewQueue,
    selected_index: int,
    row_count: int,
    width: int,
) -> TableBlock:
    """Return a narrow table of at most `row_count` entries around the one at `selected_index`, which is marked."""
    start = max(0, min(selected_index - row_count // 2, len(queue.entries) - row_count))
    entries, selected_entry = queue.entries[start : start + max(1, row_count)], queue.entries[selected_index]

    def format_item(entry: QueueEntry) -> Span:
        return Span(f"▸{entry.item}", "cursor") if entry is selected_entry else Span(f" {entry.item}")

    labels = [entry.label for entry in entries]
    id_column = Column(
        "", labels, lambda label: Span(get_cluster_id(analysis, fit, label), get_cluster_style(label))
    )
    columns = [
        Column(f" {selected_index + 1:,}/{len(queue.entries):,}", entries, format_item, min_width=9),
        build_cluster_column(analysis, fit, labels) if width >= MIN_WIDTH_FOR_CLUSTER_NAMES else id_column,
        build_text_column("decision", [entry.decision or "·" for entry in entries]),
    ]
    return TableBlock("queue", columns)


def build_queue_export(analysis: Analysis, fit: Decomposition, queue: ReviewQueue) -> TableBlock:
    """Return the queue as a form to fill in, followed by each item's data. `--decisions` reads it back."""
    columns = list(build_queue_table(analysis, fit, queue).columns)
    columns.append(Column("as_of", [get_review_date(analysis)] * len(queue.entries)))
    dataset, items = analysis.dataset, [entry.item for entry in queue.entries]
    # A data column whose header `--decisions` would read gets a prefix.
    for frame in (dataset.numeric_data, dataset.text_data):
        columns += [
            Column(f"data {name}" if is_decision_file_header(name) else name, values.tolist())
            for name, values in frame.loc[items].items()
            if name != dataset.name_column
        ]
    return TableBlock("queue", columns)


def build_estimates_export(analysis: Analysis, fit: Decomposition, queue: ReviewQueue) -> TableBlock:
    """Return a row per decision and cluster, after a row for the decision overall."""
    strata, rows = queue.strata, []
    for estimate in queue.estimates:
        counts = [stratum.decision_counts[estimate.decision] for stratum in strata]
        totals = sum(stratum.size for stratum in strata), queue.reviewed_count, sum(counts)
        rows.append((estimate.decision, "all", *totals, estimate.fraction, *estimate.ci))
        for stratum, count, fraction, ci in zip(
            strata, counts, estimate.fraction_by_stratum, estimate.ci_by_stratum, strict=True
        ):
            title = format_cluster_title(analysis, fit, stratum.label)
            rows.append(
                (estimate.decision, title, stratum.size, stratum.reviewed_count, count, fraction, *ci)
            )
    headers = ("decision", "group", "size", "reviewed", "count", "share", "ci_low", "ci_high")
    return TableBlock(
        "estimates", [Column(name, [row[index] for row in rows]) for index, name in enumerate(headers)]
    )


def build_log_export(log: Sequence[Decision]) -> TableBlock:
    """Return every entry of the decision log, including those that a later entry superseded."""
    records = [record for record in log if not record.is_listing]
    columns = [
        Column("item", [record.item for record in records]),
        Column("decision", [record.decision for record in records]),
        Column("note", [record.note for record in records]),
        Column("decided", [record.date for record in records]),
        Column("as_of", [record.as_of for record in records]),
        Column("recorded_at", [record.recorded_at for record in records]),
    ]
    return TableBlock("decision-log", columns)


def _format_dated_decision(record: Decision) -> str:
    return f"{record.decision or 'undecided'} ({record.as_of or record.date})"


def build_item_decision_blocks(analysis: Analysis, item: str) -> Page:
    """Return a paragraph for the decision on `item` in this period, and one for each of its latest earlier ones."""
    current, earlier = list_item_decisions(analysis, item)

    def build_paragraph(prefix: str, record: Decision) -> Paragraph:
        note = f" {record.note}" if record.note else ""
        decision = Span(record.decision or "undecided", "strong")
        return Paragraph(Span(prefix, "muted"), decision, Span(f", on {record.date}.", "muted"), note)

    blocks = (
        [build_paragraph("Decision: ", current)] if current and (current.decision or current.note) else []
    )
    return blocks + [
        build_paragraph(f"As of {record.as_of}: " if record.as_of else "Earlier: ", record)
        for record in earlier[:MAX_EARLIER_DECISIONS]
    ]
