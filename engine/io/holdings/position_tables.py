"""Selects the tables of a file that list its positions."""

from dataclasses import replace

from ...config import ReadOptions
from ...diagnostics import format_truncated_list
from ...errors import AmbiguousInputError, TrendtuiError
from .. import vendors
from ..cross_section.item_index import find_matching_column
from ..cross_section.records import read_records
from ..layout.sections import build_ambiguous_table_error, find_tables_by_name
from ..layout.table_structure import TableLayout
from .accounts import are_account_sections
from .directions import TransactionHistoryError, detect_directions

ALL_TABLES = "all"  # a value of --holdings-sheet


def select_position_tables(layouts: list[TableLayout], options: ReadOptions) -> list[TableLayout]:
    """Return the highest-scoring position table, and any tables that continue it with the same header.

    Raise `AmbiguousInputError` if separate tables tie, or if `options.holdings_sheet` matches none.
    """
    name, requested = layouts[0].name, options.holdings_sheet
    if len(layouts) == 1:
        return layouts
    if requested and requested != ALL_TABLES:
        if not (matches := find_tables_by_name(layouts, requested)):
            raise build_ambiguous_table_error(
                f"{name} has no table called {requested}.", layouts, "holdings_sheet"
            )
        layouts = matches
    items_by_layout = {layout: layout.matched_items for layout in layouts}
    scores = {layout: _score_position_table(layout) for layout in layouts if items_by_layout[layout]}
    best_layouts = [layout for layout, score in scores.items() if score == max(scores.values())] or layouts[
        :1
    ]
    if options.sheet and not requested:  # it may name the workbook's price sheet, so it only breaks ties
        best_layouts = find_tables_by_name(best_layouts, options.sheet) or best_layouts
    sections = [layout for layout in layouts if _is_continuation(layout, best_layouts[0])]
    if set(best_layouts) <= set(sections) and are_account_sections(sections):
        return sections
    if requested == ALL_TABLES and scores:  # a title such as Portfolio does not exclude the other accounts
        best_layouts = [layout for layout, score in scores.items() if score[:-1] == max(scores.values())[:-1]]
    has_overlap = sum(len(items_by_layout[layout]) for layout in best_layouts) > len(
        set().union(*(items_by_layout[layout] for layout in best_layouts))
    )
    if requested == ALL_TABLES or (
        not has_overlap and all(_is_continuation(layout, best_layouts[0]) for layout in best_layouts)
    ):
        # Bond and cash sections contain no item of the dataset, but still belong to the portfolio.
        return [
            layout
            for layout in layouts
            if layout in best_layouts
            or (not items_by_layout[layout] and _is_continuation(layout, best_layouts[0]))
        ]
    choices = [
        (layout.title, format_truncated_list(sorted(items_by_layout[layout]), 4)) for layout in best_layouts
    ]
    if all(layout.column_names == best_layouts[0].column_names for layout in best_layouts):
        choices.append((ALL_TABLES, "each is an account"))
    raise AmbiguousInputError(f"Which table of {name} lists your positions?", "holdings_sheet", choices)


def _is_continuation(layout: TableLayout, first_layout: TableLayout) -> bool:
    has_same_header = (
        layout.grid.sheet == first_layout.grid.sheet and layout.column_names == first_layout.column_names
    )
    return layout is first_layout or (
        has_same_header and not vendors.NON_POSITIONS_TITLE_PATTERN.search(layout.title)
    )


def _score_position_table(layout: TableLayout) -> tuple[bool, ...]:
    """Return a sort key that is greater the more `layout` resembles a position table."""
    try:  # fix the decimal separator, so that an unused table raises no `AmbiguousInputError`
        records = read_records(replace(layout, options=replace(layout.options, decimal="point")))
        key_column, _ = find_matching_column(records, layout.items)
        is_position_list = (
            key_column is not None and not detect_directions(layout.name, records, key_column).is_trade_list
        )
    except TrendtuiError as error:  # any other error is raised again if this table is selected
        is_position_list = not isinstance(error, TransactionHistoryError)
    has_size = any(name in vendors.SIZE for name in layout.column_names if name)
    has_non_position_title = vendors.NON_POSITIONS_TITLE_PATTERN.search(layout.title)
    return (
        is_position_list,
        has_size,
        not has_non_position_title,
        bool(vendors.POSITIONS_TITLE_PATTERN.search(layout.title)),
    )
