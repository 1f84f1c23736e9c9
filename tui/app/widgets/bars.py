"""The bars around the panes: the header, the summary bar, the tab bar and the footer."""

import re
from collections.abc import Hashable, Sequence

from ....engine.reporting.blocks import (
    VALIDATION_STYLES,
    VALIDATION_TITLES,
    Block,
    Page,
    Paragraph,
    Span,
    build_muted_paragraph,
)
from ....engine.reporting.formatters import draw_progress_bar, format_clustering_key
from ....engine.reporting.terminal.page_layout import PageLines, Viewport
from ..action_spec import KeyHints, KeyLabelGetter
from ..step_summary import build_step_summary
from ..view_state import ViewState
from .bar_layout import BarSegment, fit_segments
from .document_view import Document

MAX_NAME_LENGTH, MAX_STAGE_LENGTH = 28, 32
# Replaces the validation level "none" for a table that has no gaps between its clusters.
OVERLAPPING_LABEL = Span("overlapping groups", VALIDATION_STYLES["weak"])
TAGLINE = "Find the stocks that move together, or the groups in a table of ratios."

MAX_FOOTER_KEYS = 14  # the help and the command palette list the others

_STARTUP_HINTS = {"holdings": "holdings", "download": "download", "theme": "theme"}
# These fill the footer after the focused pane's hints, in this order.
_PRICE_ACTION_IDS = ("holdings", "portfolio", "backtest", "report", "trust", "settings")
_CROSS_SECTION_ACTION_IDS = ("review", "compare", "misfits", "report", "trust", "settings")
_REQUIRED_HINTS = {"export": "export", "palette": "all commands", "help": "help", "quit": "quit"}


class Bar(Document, can_focus=False):
    """A document whose height follows its content, and which is hidden while it is empty."""

    _rendered_key: object = None
    _height_key: Hashable = None
    _height = 0

    @property
    def text_width(self) -> int:
        return max(1, self.app.size.width - self.styles.gutter.width)

    def update_content(self, page: Page, height_key: Hashable = None) -> None:
        """Display `page`. While `height_key` and the width are unchanged, the bar never shrinks, to avoid jitter."""
        height_key = height_key, self.text_width
        if (content_key := (height_key, list(map(vars, page)))) == self._rendered_key:
            return
        height = len(PageLines(page, Viewport(self.text_width))) + self.styles.gutter.height
        if height > self._height or height_key != self._height_key:
            self.styles.height = self._height = height
        self._rendered_key, self._height_key, self.display = content_key, height_key, bool(page)
        self.set_page_builder(lambda viewport: page)


def build_header(view_state: ViewState, get_key_label: KeyLabelGetter, width: int) -> Page:
    """Return one line with the dataset on the left, and the progress and the validation level on the right."""
    left_segments = [BarSegment([Span("trendtui  ", "accent")], 6), *_build_dataset_segments(view_state)]
    segments = fit_segments([*left_segments, *_build_status_segments(view_state, get_key_label)], width)
    gap = BarSegment([Span(" " * (width - sum(segment.width for segment in segments)))], 0)
    segments.insert(sum(segment in left_segments for segment in segments), gap)
    return [Paragraph(*(span for segment in segments for span in segment.spans), is_clipped=True)]


def _build_dataset_segments(view_state: ViewState) -> list[BarSegment]:
    if view_state.analysis is None:
        return []
    from ....engine.reporting.dataset_summary import format_dimensions, get_transform_name

    name, preprocessed, settings = (
        view_state.analysis.dataset.name,
        view_state.analysis.preprocessed,
        view_state.analysis.config.settings,
    )
    segments = [
        BarSegment([Span(name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 1] + "…")], 1)
    ]

    def append_segment(text: str, drop_priority: int, style: str = "") -> None:
        segments.append(BarSegment([Span(" · "), Span(text, style)], drop_priority))

    item_count_text, separator, column_count_text = format_dimensions(preprocessed).partition(" × ")
    append_segment(item_count_text, 1 if settings.where else 2)
    segments.append(BarSegment([Span(separator + column_count_text)], 5))
    if settings.where:
        condition_text = str(settings.where)
        is_long = len(condition_text) > MAX_NAME_LENGTH
        append_segment("filtered" if is_long else condition_text, 2, "accent")
    if view_state.pending_date:
        append_segment(f"moving to {view_state.pending_date}", 0, "accent")
    elif view_state.is_stepped:
        append_segment(f"as of {settings.end}", 0, "accent")
    elif preprocessed.panel:
        first_month, last_month = preprocessed.panel.dates[[0, -1]].astype("datetime64[M]")
        append_segment(f"{first_month} to {last_month}", 4)
    elif settings.end:
        append_segment(f"as of {settings.end}", 1)
    if settings.transform:
        append_segment(get_transform_name(preprocessed), 8)
    if view_state.fit or view_state.analysis.preferred_key:
        append_segment(
            format_clustering_key(
                view_state.clustering_key, view_state.fit.clusters if view_state.fit else None
            ),
            0,
            "strong",
        )
    # If the cluster count differs from k, the previous segment ends with k, which " groups" must not follow.
    if view_state.fit and view_state.fit.clusters == view_state.clustering_key.k:
        segments.append(BarSegment([Span(" groups")], 4))
    return segments


def _build_status_segments(view_state: ViewState, get_key_label: KeyLabelGetter) -> list[BarSegment]:
    analysis, segments = view_state.analysis, []
    if progress := view_state.progress:
        segments.append(BarSegment([Span(f"  {progress.stage[:MAX_STAGE_LENGTH]}", "muted")], 7))
        segments.append(
            BarSegment([Span(f" {draw_progress_bar(progress.completed, progress.total, 6)}", "accent")], 0)
        )
    elif view_state.is_stopped:
        segments.append(BarSegment([Span(f"  stopped; {get_key_label('suggested')} resumes", "warn")], 0))
    if analysis and analysis.preferred_key not in (None, view_state.clustering_key):
        segments.append(BarSegment([Span(f"  {get_key_label('suggested')} goes back", "muted")], 1))
    shows_portfolio = view_state.page is not None and view_state.page.is_about_portfolio
    if (
        analysis
        and view_state.fit
        and not shows_portfolio
        and (validation := analysis.get_validation(view_state.fit))
    ):
        level_label = Span(VALIDATION_TITLES[validation.level], VALIDATION_STYLES[validation.level])
        segments.append(
            BarSegment(
                [Span("  verdict: "), OVERLAPPING_LABEL if validation.is_continuum else level_label], 0
            )
        )
    return segments


def build_summary_bar(view_state: ViewState, get_key_label: KeyLabelGetter) -> Page:
    if view_state.is_empty:
        return [Paragraph(TAGLINE)]
    if view_state.analysis is None or view_state.fit is None:
        return [build_muted_paragraph(view_state.placeholder_message)]
    from ....engine.reporting.result_summary import build_result_summary

    page: list[Block] = [
        build_result_summary(view_state.analysis, view_state.fit, view_state.holdings_review)
    ]
    if view_state.displayed_step:
        page += build_step_summary(view_state.displayed_step.step)
    if isinstance(view_state.holdings_result, Exception):
        page.append(Paragraph(Span(f"Your holdings: {view_state.holdings_result}", "warn"), is_clipped=True))
    if view_state.portfolio_config.accounts.is_multi_account and not view_state.is_cross_section:
        page.append(
            build_muted_paragraph(f"{get_key_label('holdings')} shows your accounts, the riskiest first.")
        )
    if view_state.comparison_context.is_unread:
        change_notice = (
            f"{view_state.analysis.dataset.name} has changed since last time; its groups keep their letters."
        )
        page.append(build_muted_paragraph(f"{change_notice} {get_key_label('compare')} shows how."))
    return page


def build_tab_bar(titles: Sequence[str], active_title: str) -> Page:
    tabs = (
        Span(f"[{title}] ", "accent") if title == active_title else Span(f" {title}  ", "muted")
        for title in titles
    )
    return [Paragraph(*tabs, is_clipped=True)]


def get_date_hints(view_state: ViewState) -> KeyHints:
    """Return the hint for the keys that step the as-of date, or none if the data has only one date."""
    analysis = view_state.analysis
    if analysis and (analysis.preprocessed.panel or analysis.dataset.dated_table):
        return {"earlier_date later_date": f"step a {analysis.config.timeline.period}"}
    return {}


def select_footer_hints(pane_hints: KeyHints, view_state: ViewState) -> tuple[KeyHints, KeyHints]:
    """Return the hints of the footer's two lines: the focused pane's, and those that apply everywhere.

    Together they have at most `MAX_FOOTER_KEYS` keys. The action that opens the current page is not repeated.
    """
    required_hints = dict(_REQUIRED_HINTS)
    if view_state.analysis is None:
        optional_hints = _STARTUP_HINTS
        del required_hints["export"]
    else:
        action_ids = _CROSS_SECTION_ACTION_IDS if view_state.is_cross_section else _PRICE_ACTION_IDS
        open_action_id = view_state.page.open_action.id if view_state.page else None
        optional_hints = {action_id: action_id for action_id in action_ids if action_id != open_action_id}
    free_key_count = MAX_FOOTER_KEYS - len(required_hints)

    def take_hints(hints: KeyHints) -> dict[str, str]:
        nonlocal free_key_count
        taken_hints = {}
        for action_ids, label in hints.items():
            if (key_count := len(action_ids.split())) <= free_key_count:
                taken_hints[action_ids] = label
                free_key_count -= key_count
        return taken_hints

    if view_state.is_stepped and not view_state.page:
        pane_hints = {**get_date_hints(view_state), **pane_hints}
    return take_hints(pane_hints), take_hints(optional_hints) | required_hints


def build_footer_line(hints: KeyHints, get_key_label: KeyLabelGetter, width: int) -> Paragraph:
    """Return a line with as many `hints` as fit in `width`. Hints for actions without a key are omitted."""
    segments = []
    for position, (action_ids, label) in enumerate(hints.items(), start=1):
        if all(map(get_key_label, re.findall(r"\w+", action_ids))):
            keys = re.sub(r"\w+", lambda match: get_key_label(match[0]), action_ids)
            drop_priority = 0 if action_ids in _REQUIRED_HINTS else position
            segments.append(BarSegment([Span(keys, "accent"), Span(f" {label}"), Span("  ")], drop_priority))
    visible_segments = fit_segments(segments, width + 2)  # the last hint needs no gap after it
    return Paragraph(*[span for segment in visible_segments for span in segment.spans][:-1], is_clipped=True)
