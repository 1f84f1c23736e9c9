"""Applies `--where` to a dataset: the columns that it may name, and the items that it selects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..cache import cached_property
from ..config import ClusteringConfig, Filter, Operator
from ..dataset import Dataset, Diagnostic
from ..diagnostics import build_list_diagnostics, format_count
from ..errors import TrendtuiError
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from .features import PRICE_FEATURES, compute_price_features
from .item_filter import ColumnValues, find_missing_values, format_range, match_items, resolve_column
from .panel import Panel, build_panel

MIN_SELECTED_ITEMS = 3  # two clusters of two items would be the items themselves
_ID_NAMES = ("id", "item", "ticker", "symbol")


class FilterColumns(Mapping[str, ColumnValues]):
    """The columns that a filter may name, in the order of `item_ids`. Each is computed when it is first read.

    They are the item id, the dataset's columns and, for prices, the `PRICE_FEATURES` of `panel`. `market` is the panel
    whose average is the market for those features; it defaults to `panel`.
    """

    def __init__(self, dataset: Dataset, panel: Panel | None = None, market: Panel | None = None) -> None:
        self._dataset, self._panel, self._market = dataset, panel, market
        # A name that is already in use gets the suffix that it has among `Features.names`.
        self.price_feature_names = tuple(PRICE_FEATURES) if dataset.series is not None else ()
        self._sources = {
            f"{name} (info)" if name in self.price_feature_names else name: (dataset.numeric_data, name)
            for name in dataset.numeric_data.columns
        }
        for name in dataset.text_data.columns:
            is_used = name in self._sources or name in self.price_feature_names
            self._sources[f"{name} (text)" if is_used else name] = (dataset.text_data, name)
        used_names = {name.casefold() for name in self._sources}
        self.id_name = next((name for name in _ID_NAMES if name not in used_names), "item (id)")

    @cached_property
    def item_ids(self) -> pd.Index:
        return pd.Index(self._panel.items, dtype="str") if self._panel else self._dataset.numeric_data.index

    def build_aliases(self, glossary: Mapping[str, str]) -> dict[str, str]:
        """Return the other names of the columns: of the id, and those that pages show or `glossary` gives."""
        return {
            **dict.fromkeys(filter(None, (*_ID_NAMES, self._dataset.id_column)), self.id_name),
            **{PRICE_FEATURES[name].display_name: name for name in self.price_feature_names},
            **{display_name: column for column, display_name in glossary.items()},
        }

    def __iter__(self) -> Iterator[str]:
        return iter((self.id_name, *self._sources, *self.price_feature_names))

    def __len__(self) -> int:
        return 1 + len(self._sources) + len(self.price_feature_names)

    def __getitem__(self, name: str) -> ColumnValues:
        if name == self.id_name:
            return self.item_ids
        if name in self.price_feature_names:
            return self._price_features[name]
        frame, column = self._sources[name]
        return frame[column].loc[self.item_ids] if self._panel else frame[column]

    @cached_property
    def _price_features(self) -> pd.DataFrame:
        assert self._panel
        if self._market is None:
            return compute_price_features(self._panel)
        # `compute_price_features` takes the mean of the rows as the market, so one extra row moves the mean there.
        log_prices = self._panel.log_prices
        is_complete = np.isfinite(log_prices).all(axis=1)
        complete_prices = log_prices[is_complete]
        offset_row = (len(complete_prices) + 1) * self._market.log_prices.mean(axis=0) - complete_prices.sum(
            axis=0
        )
        padded_panel = replace(
            self._panel,
            items=(*self.item_ids[is_complete], ""),
            log_prices=np.vstack([complete_prices, offset_row]),
        )
        return compute_price_features(padded_panel).iloc[:-1].reindex(self.item_ids)


def resolve_filter(item_filter: Filter, dataset: Dataset, glossary: Mapping[str, str]) -> Filter:
    """Return `item_filter` with the column names of `FilterColumns`, so that it no longer depends on `glossary`."""
    columns = FilterColumns(dataset)
    aliases = columns.build_aliases(glossary)
    return Filter(
        tuple(
            replace(condition, column=resolve_column(condition.column, columns, aliases))
            for condition in item_filter.conditions
        )
    )


def check_filter_values(item_filter: Filter, dataset: Dataset) -> None:
    """Raise `TrendtuiError` if the resolved `item_filter` has a text value that no item of `dataset` has."""
    columns = FilterColumns(dataset)
    for condition in item_filter.conditions:
        if condition.column not in columns.price_feature_names:
            match_items(Filter((condition,)), columns)


def build_unfiltered_panel(
    dataset: Dataset, settings: ClusteringConfig, monitor: ProgressMonitor = NULL_MONITOR
) -> Panel:
    """Return the panel that `settings` give without their filter. The filter selects among its series."""
    return build_panel(
        dataset, settings.start, settings.end, repair=settings.is_repair_enabled, monitor=monitor
    )


def apply_filter(item_filter: Filter, columns: FilterColumns) -> tuple[np.ndarray, tuple[Diagnostic, ...]]:
    """Return the mask of the items that match, and a warning for those that fail only for a missing value."""
    aliases = columns.build_aliases({})
    is_selected, is_undecided = np.ones((2, len(columns.item_ids)), dtype=bool)
    incomplete_columns = {}
    for condition in item_filter.conditions:
        is_match = match_items(Filter((condition,)), columns, aliases, allow_absent_values=True)
        is_selected &= is_match
        if condition.operator not in (Operator.MISSING, Operator.NOT_MISSING):
            name = resolve_column(condition.column, columns, aliases)
            incomplete_columns[name] = find_missing_values(columns[name])
            is_match = is_match | incomplete_columns[name]
        is_undecided &= is_match
    is_undecided &= ~is_selected
    names = " or ".join(
        name for name, is_missing in incomplete_columns.items() if is_missing[is_undecided].any()
    )
    heading = Message(
        "{count} left out by --where for a missing {names}",
        count=format_count(int(is_undecided.sum()), "item"),
        names=names,
    )
    return is_selected, tuple(
        build_list_diagnostics("excluded", heading, columns.item_ids[is_undecided].tolist())
    )


def select_matching_items(
    settings: ClusteringConfig, columns: FilterColumns
) -> tuple[np.ndarray, tuple[Diagnostic, ...]]:
    """Return the mask of `settings.where` and its diagnostics. Raise `TrendtuiError` if too few items match."""
    assert settings.where
    is_selected, warnings = apply_filter(settings.where, columns)
    summary = Message(
        "--where selects {selected_count:,} of {items}: {where}.",
        selected_count=int(is_selected.sum()),
        items=format_count(len(is_selected), "item"),
        where=settings.where,
    )
    if is_selected.sum() < (min_count := max((MIN_SELECTED_ITEMS, *settings.ks))):
        remedy = (
            "Widen the filter, or choose a smaller -k."
            if min_count > MIN_SELECTED_ITEMS
            else "Widen the filter."
        )
        raise TrendtuiError(
            summary
            + f" Clustering needs at least {min_count}. "
            + Message(remedy)
            + "".join(_describe_conditions(settings.where, columns))
        )
    return is_selected, (Diagnostic("read", summary), *warnings)


def _describe_conditions(item_filter: Filter, columns: FilterColumns) -> Iterator[str]:
    """Yield a line for each condition, with the number of items that satisfy it and its column's range."""
    aliases = columns.build_aliases({})
    for condition in item_filter.conditions:
        match_count = match_items(Filter((condition,)), columns, aliases, allow_absent_values=True).sum()
        values = columns[resolve_column(condition.column, columns, aliases)]
        value_range = format_range(np.asarray(values)) if values.dtype.kind == "f" else ""
        yield f"\n  {condition}: {match_count:,} of {len(values):,}{value_range}"


def select_items(dataset: Dataset, items: Sequence[str]) -> Dataset:
    """Return `dataset` with only `items`, which are in its order."""
    if len(items) == len(dataset.numeric_data):
        return dataset
    labels = pd.Index(items, dtype="str")
    return replace(
        dataset,
        series=None if dataset.series is None else dataset.series[labels],
        volume=None if dataset.volume is None else dataset.volume[labels],
        numeric_data=dataset.numeric_data.loc[labels],
        text_data=dataset.text_data.loc[labels],
    )


def select_panel_rows(panel: Panel, is_selected: np.ndarray) -> Panel:
    items = tuple(np.array(panel.items, dtype=object)[is_selected])
    item_set = set(items)
    jumps = tuple(jump for jump in panel.jumps if jump.item in item_set)
    return replace(panel, items=items, log_prices=panel.log_prices[is_selected], jumps=jumps)
