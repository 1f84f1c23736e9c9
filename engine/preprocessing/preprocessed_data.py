"""Builds the matrix to cluster from a `Dataset`, and the features that explain the clusters."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..cache import CacheOwner, cached_property
from ..config import FACTORIZATIONS, FEATURE_TRANSFORMS, PRICE_TRANSFORMS, ClusteringConfig, ReadOptions
from ..dataset import Dataset, Diagnostic
from ..diagnostics import build_list_diagnostics, format_truncated_list
from ..errors import TrendtuiError
from ..io import UserLabels, find_dependent_columns, read_labels
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from .features import PRICE_FEATURES, Features, PriceFeature, compute_price_features, scale_features
from .item_selection import (
    FilterColumns,
    build_unfiltered_panel,
    select_items,
    select_matching_items,
    select_panel_rows,
)
from .panel import Panel
from .series_roles import SeriesRoles, assign_series_roles
from .transforms import compute_removed_drift, standardize_returns, transform_prices

LARGE_PANEL_ITEMS = 200
# The initial upper bound of the sweep over k. The sweep is extended if the score is still rising at the bound.
DEFAULT_MAX_K, LARGE_PANEL_MAX_K = 8, 12

# Keyed by (is_time_series, --preset). The preset "paper" has the settings of the published method.
_DEFAULT_SETTINGS = {
    (True, None): ClusteringConfig(methods=(*FACTORIZATIONS, "kmeans"), transform="returns"),
    (True, "paper"): ClusteringConfig(methods=FACTORIZATIONS, transform="log", ks=(3, 4, 5, 6, 7, 8)),
    (False, None): ClusteringConfig(methods=("kmeans", "ward", "dbscan", *FACTORIZATIONS), transform="rank"),
    (False, "paper"): ClusteringConfig(methods=("ward",), transform="zscore", ks=(5,)),
}


@dataclass(frozen=True, eq=False)
class PreprocessedData(CacheOwner):
    """The input to clustering. All per-item values are in the order of `items`."""

    # Without the columns and series that the user excluded, and a table without the rows outside `settings.where`.
    # Series outside `settings.where` remain, because a portfolio may hold them.
    dataset: Dataset
    settings: ClusteringConfig  # with all defaults resolved
    items: tuple[str, ...]
    matrix: np.ndarray  # items × observations
    panel: Panel | None  # None for a table of features
    diagnostics: tuple[Diagnostic, ...]
    user_labels: UserLabels | None = None
    scaled_features: Features | None = None  # the source of `matrix` for a table of features
    # What `settings.where` selected from; empty without a filter. They are not stored: see `restore_unfiltered_data`.
    unfiltered_items: tuple[str, ...] = ()
    unfiltered_panel: Panel | None = None

    @property
    def transform(self) -> str:
        assert self.settings.transform
        return self.settings.transform

    @cached_property
    def names(self) -> list[str] | None:
        return self._get_text_column(self.dataset.name_column)

    @cached_property
    def sectors(self) -> list[str] | None:
        return self._get_text_column(self.dataset.sector_column)

    @cached_property
    def features(self) -> Features:
        """The features that explain the clusters: a table's columns, or price features plus the `--info` columns."""
        if self.panel is None:
            assert self.scaled_features
            return self.scaled_features
        items = list(self.items)
        # A filter does not change the market, so that these are the values that it compared.
        price_features = compute_price_features(self.unfiltered_panel or self.panel).loc[items]
        info_features = self.dataset.numeric_data.loc[items]
        numbers = price_features.join(
            info_features.rename(columns={name: f"{name} (info)" for name in price_features})
        )
        return scale_features(
            numbers, self.dataset.text_data.loc[items, list(self.dataset.categorical_columns)]
        )

    @property
    def price_features(self) -> dict[str, PriceFeature]:
        """The metadata of the `features` that are computed from prices, by name. A table has none."""
        return PRICE_FEATURES if self.panel else {}

    @property
    def standardized_returns(self) -> np.ndarray:
        """The winsorized z-scores of each item's log returns, as items × periods."""
        assert self.panel
        return self.matrix if self.transform == "returns" else standardize_returns(self.panel.returns)

    @cached_property
    def roles(self) -> SeriesRoles:
        """The masks of the items that may represent a cluster, and of those that only convert currencies."""
        assert self.panel
        return assign_series_roles(self.dataset, self.items)

    @cached_property
    def drift(self) -> np.ndarray | None:
        """Each item's mean return in standard deviations, or None unless `matrix` omits that mean."""
        return compute_removed_drift(self.panel, self.transform) if self.panel else None

    @cached_property
    def user_clusters(self) -> tuple[tuple[str, ...], np.ndarray]:
        """The sorted names of the user-defined clusters, and each item's index into them, or -1 if unlabeled."""
        label_by_item = self.user_labels.label_by_item if self.user_labels else {}
        labels, cluster_names = pd.factorize(
            pd.Series([label_by_item.get(item) for item in self.items], dtype="str")
        )
        numbers = pd.to_numeric(cluster_names, errors="coerce")
        order = np.argsort(cluster_names.str.casefold() if numbers.isna().any() else numbers, kind="stable")
        return tuple(cluster_names[order]), np.append(np.argsort(order), -1)[labels]

    def _get_text_column(self, column: str | None) -> list[str] | None:
        return None if column is None else self.dataset.text_data[column].loc[list(self.items)].tolist()


def preprocess_dataset(
    dataset: Dataset,
    settings: ClusteringConfig,
    user_labels: UserLabels | None = None,
    monitor: ProgressMonitor = NULL_MONITOR,
    options: ReadOptions | None = None,
) -> PreprocessedData:
    """Apply the date window, exclusions, filter and transform of `settings` to `dataset`.

    If `user_labels` is None, `settings.labels` is read with `options`.
    """
    monitor.report_progress("Preparing", 0, 1)
    if settings.labels and user_labels is None:
        user_labels = read_labels(settings.labels, dataset, options, monitor)
    reference_column = _resolve_reference_column(dataset, settings.against)
    settings = replace(settings, against=reference_column)
    diagnostics = dataset.diagnostics + (user_labels.diagnostics if user_labels else ())
    full_dataset = dataset
    label_column = user_labels.column if user_labels else None
    non_feature_columns = (label_column, reference_column, *dataset.descriptive_columns)
    dataset = _apply_exclusions(dataset, settings.exclude, non_feature_columns)

    if dataset.kind != "features":
        panel, unfiltered_panel = build_unfiltered_panel(dataset, settings, monitor), None
        if settings.where:
            is_selected, filter_diagnostics = select_matching_items(
                settings, FilterColumns(full_dataset, panel)
            )
            panel, unfiltered_panel = select_panel_rows(panel, is_selected), panel
            diagnostics += filter_diagnostics
        eligible_count = int(assign_series_roles(dataset, panel.items).is_basket_eligible.sum())
        settings = resolve_settings(
            settings, is_time_series=True, item_count=eligible_count, observation_count=len(panel.dates) - 1
        )
        matrix = transform_prices(panel, settings.transform or "", monitor)
        return PreprocessedData(
            dataset,
            settings,
            panel.items,
            matrix,
            panel,
            diagnostics + panel.diagnostics,
            user_labels,
            unfiltered_items=unfiltered_panel.items if unfiltered_panel else (),
            unfiltered_panel=unfiltered_panel,
        )

    unfiltered_items = dataset.items if settings.where else ()
    if settings.where:
        columns = FilterColumns(full_dataset)
        is_selected, filter_diagnostics = select_matching_items(settings, columns)
        items = columns.item_ids[is_selected].tolist()
        dataset, full_dataset = select_items(dataset, items), select_items(full_dataset, items)
        diagnostics += filter_diagnostics
    if reference_column:
        reference = (
            full_dataset.text_data
            if reference_column in full_dataset.text_data
            else full_dataset.numeric_data
        )[reference_column]
        # If every column depends on the reference, keep them so that clustering can run. The outcome rates of the
        # clusters then carry a warning.
        if (
            len(dependent_columns := find_dependent_columns(dataset.numeric_data, reference))
            < dataset.numeric_data.shape[1]
        ):
            dataset = _apply_exclusions(dataset, (), tuple(dependent_columns))
            diagnostics += (
                *build_list_diagnostics(
                    "excluded",
                    f"Not used as features, since they restate {reference_column}",
                    dependent_columns,
                ),
            )
    numbers, categories = dataset.numeric_data, dataset.text_data[list(dataset.categorical_columns)]
    settings = resolve_settings(
        settings, is_time_series=False, item_count=len(numbers), observation_count=numbers.shape[1]
    )
    features = scale_features(numbers, categories, settings.transform or "", monitor)
    if not features.numeric_count or len(numbers) < 2:
        raise TrendtuiError(
            f"{dataset.name} has no numeric column that varies, so there is nothing to cluster."
        )
    return PreprocessedData(
        dataset,
        settings,
        dataset.items,
        features.matrix,
        None,
        diagnostics + features.diagnostics,
        user_labels,
        features,
        unfiltered_items,
    )


def restore_unfiltered_data(preprocessed: PreprocessedData, dataset: Dataset) -> PreprocessedData:
    """Return the stored `preprocessed` with the items and panel that its filter selected from, out of `dataset`."""
    if not preprocessed.settings.where:
        return preprocessed
    if preprocessed.panel is None:
        return replace(preprocessed, unfiltered_items=dataset.items)
    panel = build_unfiltered_panel(preprocessed.dataset, preprocessed.settings)
    return replace(preprocessed, unfiltered_items=panel.items, unfiltered_panel=panel)


def _resolve_reference_column(dataset: Dataset, name: str | None) -> str | None:
    """Return the column that matches the `--against` value `name`, ignoring case, or raise `TrendtuiError`."""
    if name is None:
        return None
    columns = [*dataset.text_data.columns, *dataset.numeric_data.columns]
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if not matches:
        raise TrendtuiError(
            Message(
                "--against cannot be {name!r}: {dataset_name} has {columns}.",
                name=name,
                dataset_name=dataset.name,
                columns=format_truncated_list(columns, 20) or "no columns",
            )
        )
    return name if name in matches else matches[0]


def _apply_exclusions(
    dataset: Dataset, excluded: tuple[str, ...], non_feature_columns: tuple[str | None, ...]
) -> Dataset:
    """Return `dataset` without the `excluded` columns and series, and without `non_feature_columns`.

    Text columns remain for display, but are no longer features. Raise `TrendtuiError` for an unknown `excluded` name.
    """
    series_names = () if dataset.series is None else dataset.series.columns
    available_names = [*dataset.numeric_data.columns, *dataset.text_data.columns, *series_names]
    requested_names = {name.casefold() for name in excluded}
    if unknown_names := sorted(requested_names - {name.casefold() for name in available_names}):
        raise TrendtuiError(
            f"Cannot leave out {format_truncated_list(unknown_names)}: "
            f"{dataset.name} has {format_truncated_list(available_names, 20)}."
        )
    excluded_names = {name for name in available_names if name.casefold() in requested_names}
    dropped_columns = excluded_names | set(filter(None, non_feature_columns))
    if not dropped_columns:
        return dataset  # with its cache
    dataset = replace(
        dataset,
        numeric_data=dataset.numeric_data.loc[:, ~dataset.numeric_data.columns.isin(dropped_columns)],
        categorical_columns=tuple(
            name for name in dataset.categorical_columns if name not in dropped_columns
        ),
    )
    if dataset.series is None or not (is_excluded := dataset.series.columns.isin(excluded_names)).any():
        return dataset
    return replace(
        dataset,
        series=dataset.series.loc[:, ~is_excluded],
        volume=None if dataset.volume is None else dataset.volume.loc[:, ~is_excluded],
        numeric_data=dataset.numeric_data[~is_excluded],
        text_data=dataset.text_data[~is_excluded],
    )


def resolve_settings(
    settings: ClusteringConfig, *, is_time_series: bool, item_count: int, observation_count: int
) -> ClusteringConfig:
    """Return `settings` with default methods, ks and transform. Raise `TrendtuiError` if they do not fit the data.

    `observation_count` is the number of returns per series, or of numeric columns in a table.
    """
    default = _DEFAULT_SETTINGS[is_time_series, settings.preset]
    transform = settings.transform or default.transform
    transforms, data_description = (
        (PRICE_TRANSFORMS, "prices") if is_time_series else (FEATURE_TRANSFORMS, "a table of features")
    )
    if transform not in transforms:
        raise TrendtuiError(
            f"The transform {transform!r} does not suit {data_description}. Use {', '.join(transforms)}."
        )
    if not is_time_series and settings.start:
        raise TrendtuiError(
            Message("--from chooses the first date of prices, and this is a table of features.")
        )
    if settings.ks and max(settings.ks) > item_count:
        raise TrendtuiError(
            Message(
                "k={k} exceeds the item count ({item_count}). Choose a smaller -k.",
                k=max(settings.ks),
                item_count=item_count,
            )
        )
    max_k = LARGE_PANEL_MAX_K if is_time_series and item_count >= LARGE_PANEL_ITEMS else DEFAULT_MAX_K
    max_feasible_k = max(2, min(max_k, item_count - 1, observation_count if is_time_series else max_k))
    default_ks = tuple(k for k in default.ks or range(2, max_k + 1) if k <= max_feasible_k) or (
        min(max_feasible_k, item_count),
    )
    return replace(
        settings,
        methods=settings.methods or default.methods,
        ks=settings.ks or default_ks,
        transform=transform,
    )
