"""Maps the engine's string item ids to the keys of the caller's DataFrame, so that results can be joined to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import pandas as pd

from ..config import OPTIONS, AnalysisConfig, InMemoryInput
from ..dataset import Dataset
from ..pipeline.loader import load_dataset

ROW_ID = "row id"  # the name of an index whose ids this module supplied


@dataclass(frozen=True, eq=False)
class ItemKeys:
    """The item ids, each paired with the caller's key, such as an integer or a tuple of a MultiIndex."""

    item_ids: pd.Index = field(default_factory=lambda: pd.Index([], dtype=str))
    user_keys: pd.Index = field(default_factory=lambda: pd.Index([]))

    @classmethod
    def from_integer_ids(cls, items: Iterable[str]) -> "ItemKeys":
        item_ids = pd.Index(list(items))
        return cls(item_ids, item_ids.astype(int))

    @property
    def has_integer_keys(self) -> bool:
        """Whether every key is an integer whose decimal form is its item id."""
        return pd.api.types.is_integer_dtype(self.user_keys) and self.item_ids.equals(
            self.user_keys.astype(str)
        )

    def to_user_index(self, items: Iterable[str]) -> pd.Index:
        """Return the caller's keys for `items`, or the ids themselves unless every item has a key."""
        item_ids = pd.Index(list(items), dtype=str)
        positions = self.item_ids.get_indexer(item_ids)
        index = self.user_keys.take(positions) if len(self.user_keys) and (positions >= 0).all() else item_ids
        return index if isinstance(index, pd.MultiIndex) else index.rename("item")

    def restore_user_keys(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the caller's keys in the index or column named "item"."""
        if frame.index.name == "item":
            return frame.set_axis(self.to_user_index(frame.index))
        return frame.assign(item=self.to_user_index(frame["item"])) if "item" in frame else frame

    def align_auxiliary_frames(self, config: AnalysisConfig) -> AnalysisConfig:
        """Return `config` with its auxiliary frames, such as labels, indexed by item id, as a pandas join would."""
        for name in ("info", "labels", "holdings", "decisions"):
            value = OPTIONS[name].get_value(config)
            if (
                isinstance(value, InMemoryInput)
                and (item_ids := self._infer_item_ids(value.frame)) is not None
            ):
                frame = value.frame.set_axis(item_ids.rename(ROW_ID))
                if name == "labels":  # an unmatched 0 would make the reader treat all ids as row numbers
                    frame = frame[item_ids.isin(self.item_ids)]
                config = OPTIONS[name].set_value(config, replace(value, frame=frame))
        return config

    def _infer_item_ids(self, frame: pd.DataFrame) -> pd.Index | None:
        """Return the item id of each row of `frame`, or None if the reader can find the ids itself.

        The reader cannot do so for an index such as 0, 1, 2, which it treats as having no ids.
        """
        if frame.index.name == ROW_ID:
            return None
        id_candidates = (column for _, column in frame.items() if not pd.api.types.is_float_dtype(column))
        if frame.shape[1] > 1 and any(
            column.is_unique and column.isin(self.user_keys).mean() > 0.5 for column in id_candidates
        ):
            return None
        if frame.index.equals(self.user_keys) and self.user_keys.inferred_type != "string":
            return self.item_ids
        if _has_default_index(frame) and self.has_integer_keys:
            is_subset_or_superset = (
                frame.index.isin(self.user_keys).all() or self.user_keys.isin(frame.index).all()
            )
            return frame.index.astype(str) if is_subset_or_superset else None
        return None


def load_dataset_with_keys(
    config: AnalysisConfig, *, for_prediction: bool = False
) -> tuple[AnalysisConfig, Dataset, ItemKeys]:
    """Load the dataset of `config`, and find the caller's key for each item.

    If a DataFrame has no id column, its index supplies the ids, and the returned config records that.
    """
    dataset, data = load_dataset(config, for_prediction=for_prediction), config.source.data[0]
    if not isinstance(data, InMemoryInput):
        return config, dataset, ItemKeys()
    frame, source = pd.DataFrame(data.frame), config.source
    has_row_number_ids = dataset.series is None and dataset.items == tuple(
        map(str, range(1, len(dataset.items) + 1))
    )
    if keys := _find_item_keys(dataset, _iter_candidate_axes(frame, dataset)):
        config = keys.align_auxiliary_frames(config)
    elif keys := _find_item_keys(dataset, _iter_candidate_columns(frame, dataset, has_row_number_ids)):
        return config, dataset, keys
    elif has_row_number_ids:
        keys = ItemKeys(_build_row_ids(frame.index), frame.index)
        indexed_data = (replace(data, frame=frame.set_axis(keys.item_ids.rename(ROW_ID))),)
        indexed_source = replace(
            source, data=indexed_data, read_options=replace(source.read_options, id_column=ROW_ID)
        )
        config = keys.align_auxiliary_frames(replace(config, source=indexed_source))
    else:
        return config, dataset, ItemKeys()
    return (
        config,
        dataset if config.source == source else load_dataset(config, for_prediction=for_prediction),
        keys,
    )


def _find_item_keys(dataset: Dataset, candidates: Iterable[pd.Index]) -> ItemKeys | None:
    """Return the keys from the first of `candidates` that contains every item id, or None."""
    for candidate in candidates:
        user_keys = candidate.dropna().unique()
        item_ids = user_keys.astype(str).str.strip()
        if item_ids.is_unique and (item_ids.get_indexer(dataset.numeric_data.index) >= 0).all():
            return ItemKeys(item_ids, user_keys)
    return None


def _iter_candidate_axes(frame: pd.DataFrame, dataset: Dataset) -> Iterator[pd.Index]:
    """Yield each level of the index of `frame` that may hold ids. For time series, its column labels come first."""
    axes = [] if _has_default_index(frame) else [frame.index]
    for axis in axes if dataset.series is None else [frame.columns, *axes]:
        yield from (axis.get_level_values(level) for level in range(axis.nlevels))


def _iter_candidate_columns(
    frame: pd.DataFrame, dataset: Dataset, has_row_number_ids: bool
) -> Iterator[pd.Index]:
    """Yield the columns that may hold ids. A feature such as a rank can equal the row numbers, and is skipped."""
    for name, column in frame.items():
        if not pd.api.types.is_float_dtype(column) and not (
            has_row_number_ids and str(name) in dataset.numeric_data
        ):
            yield pd.Index(column)


def _has_default_index(frame: pd.DataFrame) -> bool:
    """Return whether `frame` has an unnamed index of 0, 1, 2 and so on, which the reader ignores."""
    return frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame)))


def _build_row_ids(index: pd.Index) -> pd.Index:
    """Return each row's key as a string, or its position if the keys repeat or would be parsed as values."""
    positions = pd.RangeIndex(len(index)).astype(str)
    if pd.api.types.is_float_dtype(index):
        return positions
    levels = (index.get_level_values(level).astype(str).fillna("") for level in range(index.nlevels))
    row_ids = pd.Index([" / ".join(key).strip() for key in zip(*levels, strict=True)])
    return row_ids if row_ids.is_unique and "" not in row_ids else positions
