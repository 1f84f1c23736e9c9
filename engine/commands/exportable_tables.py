"""Chooses the tables that `--table` and the app's export dialog offer.

The table "sfit" holds the results of the Single Feature Introduction Test (SFIT), which tests the significance of each
feature for each cluster. "sfit-audit" holds the loss differences per item from which those results are computed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..labeling import get_cluster_id
from ..portfolio import construct_portfolio
from ..reporting import exports
from ..reporting.blocks import Column, Page, TableBlock, collect_table_blocks
from ..reporting.contingency_summary import build_contingency_page
from ..reporting.portfolio import build_positions_table
from ..reporting.presenters import TableBuilder, create_presenter
from .explain import compute_audit_frame


def collect_exportable_tables(
    analysis: Analysis, fit: Decomposition | None, page: Page
) -> dict[str, Callable[[], TableBlock]]:
    """Return a factory for each exportable table by name: the tables on `page` and those derived from `fit`.

    The factory of "portfolio" runs the optimizer, unless `page` already has that table. That of "sfit-audit" trains
    the classifier again.
    """
    # A page may truncate the list of disagreements, but an export must contain all of them.
    full_page = [*page, *build_contingency_page(analysis, fit, max_disagreements=None)] if fit else page
    factories: dict[str, Callable[[], TableBlock]] = {
        table.name: partial(replace, table) for table in collect_table_blocks(full_page) if table.has_header
    }
    if fit is None:
        return factories
    builders: dict[str, TableBuilder] = {
        "members": exports.build_members_table,
        "memberships": exports.build_memberships_table,
        "weights": exports.build_weights_table,
        "trends": exports.build_trends_table,
    }
    if (explanation := analysis.get_explanation(fit)) and not explanation.is_pending:
        builders["sfit"] = exports.build_sfit_table
        builders["sfit-audit"] = _build_audit_table
    builders |= create_presenter(analysis).get_extra_table_builders()
    factories |= {name: partial(build_table, analysis, fit) for name, build_table in builders.items()}
    if analysis.preprocessed.panel:
        factories.setdefault(
            "portfolio", lambda: build_positions_table(analysis, fit, construct_portfolio(analysis, fit))
        )
    return factories


def _build_audit_table(analysis: Analysis, fit: Decomposition) -> TableBlock:
    frame = compute_audit_frame(analysis, fit)
    cluster_ids = {
        label: get_cluster_id(analysis, fit, label) for label in frame["cluster"].unique().tolist()
    }
    frame["cluster"] = frame["cluster"].map(cluster_ids)
    return TableBlock("sfit-audit", [Column(name, values.tolist()) for name, values in frame.items()])
