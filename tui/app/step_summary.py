"""Describes a step of the as-of date: what changed, and how its clusters were obtained."""

from typing import TYPE_CHECKING

from ...engine.config import USER_LABELS, format_cluster_id
from ...engine.reporting.blocks import Cell, Page, Paragraph, Span

if TYPE_CHECKING:
    from ...engine.pipeline.stepping import Step


def build_step_summary(step: "Step") -> Page:
    """Return the lines of the summary bar for `step`."""
    from ...engine.pipeline.stepping import get_step_date

    changes = [f"{step.moved_count:,} changed group"]
    if step.entered_count:
        changes.append(f"{step.entered_count:,} added")
    if step.exited_count:
        changes.append(f"{step.exited_count:,} dropped")
    parts: list[Cell] = [f"Against {step.previous_date}: {', '.join(changes)}."]
    if step.new_labels:
        verb = "is another group" if len(step.new_labels) == 1 else "are other groups"
        parts.append(Span(f" {', '.join(map(format_cluster_id, step.new_labels))} {verb} now.", "strong"))
    if step.is_at_origin:
        parts.append(Span(f" Back at {get_step_date(step.origin)}, as opened.", "muted"))
    elif step.replaces_approved_clusters:
        parts.append(Span(f" These are not the approved groups of {get_step_date(step.origin)}.", "warn"))
    elif step.kind == "frozen" and step.fit.method != USER_LABELS:
        parts.append(Span(f" Model as of {get_step_date(step.base)}.", "muted"))
    return [Paragraph(*parts)]


def describe_initialization(step: "Step") -> str:
    """Return the starting point of the solver in `step`, for the caption of its convergence plot."""
    return f"from the trends of {step.previous_date}" if step.kind == "warm" else "from scratch"
