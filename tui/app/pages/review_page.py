"""The page on which a reviewer records a decision on each item of a stratified sample, the queue.

It shows the queue beside the details of the selected item, or the estimated frequency of each decision.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ....engine.commands import COMMANDS
from ....engine.config import OPTIONS
from ....engine.errors import TrendtuiError
from ....engine.reporting.blocks import Page, Paragraph, SideBySide, Span
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import ActionGroup, ActionHandlers, ActionSpec, KeyHints
from ..comparison_context import ComparisonContext
from ..config_updates import edit_config
from ..form_fields import FormField, FormValues, build_option_field
from ..result_cache import PageTask
from ..scheduler import NotReadyError
from ..view_state import ViewState
from .app_page import PageHost
from .command_page import CommandPage, create_open_action

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.commands.review import ReviewQueueResult  # noqa: F401
    from ....engine.decomposition import Decomposition
    from ....engine.review import QueueEntry, ReviewQueue

SUGGESTED_SAMPLE_SIZE = 60  # enough for an overall interval of about 10 points either way
MIN_QUEUE_WIDTH = 24  # in cells: a marker, an id, a cluster id and a decision
MAX_QUEUE_WIDTH = 44


class ReviewPage(CommandPage["ReviewQueueResult"]):
    command = COMMANDS["review"]
    action_group = ActionGroup.MONITOR
    settings_section = "Review"
    open_action = create_open_action(command)
    related_actions = (
        ActionSpec("decide_ok", "O", "In a review, decide: ok"),
        ActionSpec("decide_escalate", "exclamation_mark", "In a review, decide: escalate"),
    )

    def __init__(self, host: PageHost) -> None:
        super().__init__(host)
        # If it is not in the queue, the first undecided item is selected.
        self._selected_item: str | None = None
        self._shows_estimates = False
        self._last_decision = ""

    def get_action_handlers(self) -> ActionHandlers:
        return super().get_action_handlers() | {
            "decide_ok": partial(self._decide_selected_item, "ok"),
            "decide_escalate": partial(self._decide_selected_item, "escalate"),
        }

    def open(self) -> None:
        """Show the page. Prompt for a sample if there is none, or if the page is already open."""
        from ....engine.review import get_current_decisions

        analysis = self.session.require_analysis()
        sample_size, has_decisions = analysis.config.review.sample_size, bool(get_current_decisions(analysis))
        if (sample_size or has_decisions) and not self.is_open:
            return self.session.show_page(self)

        def submit(values: FormValues) -> None:
            config = edit_config(self.session.require_analysis().config, values)
            self._shows_estimates = False
            if config.review.decisions_file:
                self.session.show_page(None)
                self.host.open_dataset(config, self)
            else:
                self.session.set_config(config)
                self.session.save_recent_options()  # so that the sample survives with its decisions
                self.session.show_page(self)

        sample_field, file_field = (
            build_option_field(OPTIONS[name], analysis.config) for name in ("sample", "decisions")
        )
        if not (sample_size or has_decisions):
            sample_field = replace(sample_field, value=str(SUGGESTED_SAMPLE_SIZE))
        fields = [
            replace(
                sample_field, hint=f"{sample_field.hint}; a larger sample keeps the items of a smaller one"
            ),
            replace(file_field, hint=f"optional: {file_field.hint}, such as an exported queue"),
        ]
        self.host.show_form("Review a sample", fields, submit)

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        task = super().create_task(analysis, fit, context)
        sample_key = analysis.config.review.sample_size, analysis.config.settings.seed
        return task and PageTask((task.cache_key, sample_key), task.compute, len(analysis.decisions))

    def get_content_key(self, view_state: ViewState) -> Hashable:
        return (
            super().get_content_key(view_state),
            view_state.item_page,
            self._selected_item,
            self._shows_estimates,
        )

    def get_item_index(self, view_state: ViewState) -> int | None:
        queue = _get_queue(view_state)
        return queue.entries[self._find_selected_index(queue)].item_index if queue else None

    def build_summary_bar(self, view_state: ViewState, width: int) -> Page:
        from ....engine.reporting.review_tables import build_review_headline

        queue = _get_queue(view_state)
        return [build_review_headline(queue, with_estimates=not self._shows_estimates)] if queue else []

    def build_title(self, view_state: ViewState) -> str:
        return f"{self.title}: estimates" if self._shows_estimates else self.title

    def build_content(
        self, analysis: "Analysis", view_state: ViewState, viewport: Viewport, *, is_expanded: bool
    ) -> Page:
        from ....engine.reporting import review_tables

        if (result := view_state.command_result) is None:
            return super().build_content(analysis, view_state, viewport, is_expanded=is_expanded)
        queue = result.value
        import_notes = [
            Paragraph(Span(diagnostic.message, "warn" if diagnostic.is_warning else "muted"))
            for diagnostic in analysis.decision_diagnostics
        ]
        if self._shows_estimates:
            return [*import_notes, *review_tables.build_estimate_blocks(analysis, result.fit, queue)]
        selected_index, item_page = self._find_selected_index(queue), view_state.item_page
        queue_width = min(MAX_QUEUE_WIDTH, max(MIN_QUEUE_WIDTH, viewport.width // 3))
        queue_table = review_tables.build_queue_window(
            analysis, result.fit, queue, selected_index, viewport.height - len(import_notes) - 1, queue_width
        )
        return [
            *import_notes,
            SideBySide(
                [queue_table], item_page.blocks if item_page else [], MIN_QUEUE_WIDTH, left_width=queue_width
            ),
        ]

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        if self._shows_estimates:
            return {"view": "the queue", self.open_action.id: "sample size, or read decisions"}
        return {
            "decide_ok": "ok",
            "decide_escalate": "escalate",
            "select": "other decision, or note",
            "view": "estimates",
            "up down": "item",
            self.open_action.id: "sample",
        }

    def show_next_view(self) -> bool:
        self._shows_estimates = not self._shows_estimates
        return True

    def move_selection(self, step: int) -> bool:
        if self._shows_estimates or isinstance(self.session.view_state.page_result, TrendtuiError):
            return False
        queue = self._require_queue()
        index = min(max(self._find_selected_index(queue) + step, 0), len(queue.entries) - 1)
        self._selected_item = queue.entries[index].item
        return True

    def activate_row(self, row_index: int | None) -> None:
        """Prompt for the selected item's decision and note. An undecided item is offered the last decision."""
        from ....engine.review import get_current_decisions, list_decision_names

        if self._shows_estimates:
            return
        analysis, entry = self.session.require_analysis(), self._require_selected_entry()
        record, names = get_current_decisions(analysis).get(entry.item), list_decision_names(analysis)

        def submit(values: FormValues) -> None:
            self._record_decision(
                entry.item, values["new decision"].strip() or values["decision"], values["note"]
            )

        decision = record.decision if record and record.decision else self._last_decision
        fields = [
            FormField("decision", decision, "← and → choose one", "undecided", choices=("", *names)),
            FormField(
                "note",
                record.note if record else "",
                "optional; it is shown beside the item in later periods",
            ),
            FormField("new decision", hint="instead of the choice above, such as: high fees"),
        ]
        self.host.show_form(f"Decide on {entry.item}", fields, submit)

    def _decide_selected_item(self, decision: str) -> None:
        from ....engine.review import get_current_decisions

        entry = self._require_selected_entry()
        record = get_current_decisions(self.session.require_analysis()).get(entry.item)
        self._record_decision(entry.item, decision, record.note if record else "")

    def _record_decision(self, item: str, decision: str, note: str) -> None:
        """Log the decision, and select the next undecided item. After the last one, show the estimates."""
        from ....engine.review import create_decision, get_current_decisions

        queue, record = (
            self._require_queue(),
            create_decision(self.session.require_analysis(), item, decision, note),
        )
        self.session.record_decision(record)
        self._selected_item = item
        if not record.decision:
            return
        self._last_decision = record.decision
        # The displayed queue lacks the latest decisions until its task has run again, so the log is read instead.
        decision_by_item = get_current_decisions(self.session.require_analysis())
        decided_items = {item for item, record in decision_by_item.items() if record.decision}
        items, index = [entry.item for entry in queue.entries], self._find_selected_index(queue)
        next_item = next((item for item in items[index:] + items[:index] if item not in decided_items), None)
        self._selected_item, self._shows_estimates = next_item or item, next_item is None

    def _find_selected_index(self, queue: "ReviewQueue") -> int:
        items = [entry.item for entry in queue.entries]
        if self._selected_item in items:
            return items.index(self._selected_item)
        return next((index for index, entry in enumerate(queue.entries) if not entry.decision), 0)

    def _require_selected_entry(self) -> "QueueEntry":
        if not self.is_open or self._shows_estimates:
            key_label = self.host.get_key_label("view" if self.is_open else self.open_action.id)
            raise TrendtuiError(f"Decisions are made in the review queue. {key_label} shows it.")
        queue = self._require_queue()
        return queue.entries[self._find_selected_index(queue)]

    def _require_queue(self) -> "ReviewQueue":
        """Return the displayed queue. Raise `NotReadyError` while it is being drawn, or the error of its task."""
        view_state = self.session.view_state
        if queue := _get_queue(view_state):
            return queue
        if isinstance(view_state.page_result, TrendtuiError):
            raise view_state.page_result
        self.session.require_fit()
        raise NotReadyError("The sample is still being drawn.")


def _get_queue(view_state: ViewState) -> "ReviewQueue | None":
    return result.value if (result := view_state.command_result) else None
