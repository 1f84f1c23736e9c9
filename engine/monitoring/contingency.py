"""Cross-tabulates the clusters with a reference column (`--against`), such as an outcome, a rating or a sector."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..analysis import Analysis, hash_labels
from ..decomposition import Decomposition, compute_contingency_matrix
from ..io import find_dependent_columns
from ..labeling import get_cluster_name, list_cluster_labels
from ..preprocessing import select_items

MISSING_VALUE_LABEL = "(missing)"
BELOW_INVESTMENT_GRADE = "below investment grade"
_MAX_DISTINCT_VALUES = 25  # a numeric column with more values than a rating scale is binned
_QUANTILE_BIN_COUNT = 5
_Z_95 = 1.96  # the normal quantile of a 95% confidence interval

_SP_GRADES = "AAA AA+ AA AA- A+ A A- BBB+ BBB BBB- BB+ BB BB- B+ B B- CCC+ CCC CCC- CC+ CC CC- C RD SD D"
_MOODYS_GRADES = (
    "Aaa Aa1 Aa Aa2 Aa3 A1 A A2 A3 Baa1 Baa Baa2 Baa3 Ba1 Ba Ba2 Ba3 B1 B B2 B3 Caa1 Caa Caa2 Caa3 Ca C D"
)
_ORDINAL_LEVELS = "none,very low,low,small,medium,moderate,mid,large,high,very high,critical"
# Scales that are not in alphabetical order, each with its first value below investment grade, if any.
_ORDINAL_SCALES = (
    (_SP_GRADES.split(), "BB+"),
    (_MOODYS_GRADES.split(), "Ba1"),
    (_ORDINAL_LEVELS.split(","), ""),
)
_NOT_RATED = {"NR", "WR", "WD"}


@dataclass(frozen=True)
class Disagreement:
    """An item whose reference value is typical of a different cluster."""

    item_index: int  # in `preprocessed.items`
    label: int
    value: str
    modal_value: str  # the most frequent value in the item's cluster
    modal_label: int  # the cluster with the most items of this value


@dataclass(frozen=True)
class ValueRate:
    """The frequency of a value in a cluster, among the members whose value is not missing."""

    label: int
    value: str
    count: int
    total: int
    proportion: float
    ci: tuple[float, float]  # the 95% Wilson confidence interval
    # The proportion among all items. Each cluster is weighted by its size, so a stratified sample does not bias it.
    overall_proportion: float

    @property
    def lift(self) -> float:
        return self.proportion / self.overall_proportion


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """The counts of clusters by reference values, with derived rates and disagreements."""

    column: str
    labels: list[int]  # of the rows of `counts`; -1 comes last
    values: list[str]  # of the columns of `counts`, in natural order; `MISSING_VALUE_LABEL` comes last
    counts: np.ndarray
    rates: list[ValueRate]  # of every value, and of the `outcome`
    outcome: str | None  # the value to report: the rarer of two, or BELOW_INVESTMENT_GRADE
    is_ordered: bool
    disagreements: list[Disagreement]  # by ascending frequency of the value in the item's cluster
    leaking_columns: list[str]  # clustered columns that only restate the reference column
    compared_count: int  # the number of items with both a cluster and a value


def build_contingency_table(
    analysis: Analysis, fit: Decomposition, reference: pd.Series | None = None
) -> ContingencyTable | None:
    """Cross-tabulate the clusters with `reference`, which is in item order and defaults to the `--against` column.

    Return None if there is neither.
    """
    if reference is None:
        if (column := analysis.preprocessed.settings.against) is None:
            return None
        frame = (
            analysis.dataset.text_data
            if column in analysis.dataset.text_data
            else analysis.dataset.numeric_data
        )
        reference = frame[column].loc[list(analysis.preprocessed.items)]
    codes, values, is_ordered = _encode_column(reference)
    labels = list_cluster_labels(fit)
    row_indices = pd.Index(labels).get_indexer(pd.Index(fit.labels))
    counts = compute_contingency_matrix(
        row_indices, np.where(codes < 0, len(values), codes), (len(labels), len(values) + 1)
    )
    counts_by_value = dict(zip(values, counts.T, strict=False))
    outcome = (
        min(reversed(values), key=lambda value: counts_by_value[value].sum()) if len(values) == 2 else None
    )
    if len(values) > 2 and (speculative_grades := _select_speculative_grades(values)):
        outcome = BELOW_INVESTMENT_GRADE
        counts_by_value[outcome] = np.sum([counts_by_value[grade] for grade in speculative_grades], axis=0)
    compared_indices = np.flatnonzero((fit.labels >= 0) & (codes >= 0))
    column_values = [*values, MISSING_VALUE_LABEL] if counts[:, -1].any() else values
    return ContingencyTable(
        column=str(reference.name),
        labels=labels,
        values=column_values,
        counts=counts[:, : len(column_values)],
        rates=_compute_rates(labels, counts_by_value, counts[:, :-1].sum(axis=1), counts.sum(axis=1)),
        outcome=outcome,
        is_ordered=is_ordered,
        disagreements=_find_disagreements(
            labels, values, compared_indices, row_indices[compared_indices], codes[compared_indices]
        ),
        leaking_columns=_find_leaking_columns(analysis, fit, pd.Series(codes).where(codes >= 0)),
        compared_count=len(compared_indices),
    )


def count_values_by_cluster_name(
    analysis: Analysis, fit: Decomposition, contingency: ContingencyTable
) -> dict[str, dict[str, int]]:
    """Return the non-zero count of each reference value, by cluster name."""
    return {
        get_cluster_name(analysis, fit, label): {
            value: count for value, count in zip(contingency.values, row, strict=True) if count
        }
        for label, row in zip(contingency.labels, contingency.counts.tolist(), strict=True)
    }


def _find_leaking_columns(analysis: Analysis, fit: Decomposition, reference: pd.Series) -> list[str]:
    """Return the clustered columns that restate `reference`. A model from an earlier analysis may use such columns."""
    if (features := analysis.preprocessed.scaled_features) is None:
        return []
    model = analysis.results.models.get(hash_labels(fit.labels))
    numeric_data = select_items(analysis.dataset, analysis.preprocessed.items).numeric_data
    clustered_columns = model.scaling.columns if model else features.names[: features.numeric_count]
    return find_dependent_columns(
        numeric_data.loc[:, numeric_data.columns.isin(clustered_columns)], reference
    )


def _compute_rates(
    labels: list[int],
    counts_by_value: dict[str, np.ndarray],
    observed_counts: np.ndarray,
    cluster_sizes: np.ndarray,
) -> list[ValueRate]:
    """Return the rate of each value in each cluster that has any. `observed_counts` excludes missing values.

    The Wilson intervals are computed here, because importing `scipy.stats` would slow a short command by a third.
    """
    item_weights = np.divide(
        cluster_sizes, observed_counts, out=np.zeros(len(labels)), where=observed_counts > 0
    )
    rates = []
    for row, (label, size) in enumerate(zip(labels, observed_counts.tolist(), strict=True)):
        for value, counts in counts_by_value.items() if size else ():
            count, overall_rate = (
                int(counts[row]),
                float(item_weights @ counts / (item_weights @ observed_counts)),
            )
            center = (count + _Z_95**2 / 2) / (size + _Z_95**2)
            half_width = _Z_95 * (count * (size - count) / size + _Z_95**2 / 4) ** 0.5 / (size + _Z_95**2)
            interval = (center - half_width if count else 0.0, center + half_width if count < size else 1.0)
            rates.append(ValueRate(label, value, count, size, count / size, interval, overall_rate))
    return rates


def _find_disagreements(
    labels: list[int], values: list[str], item_indices: np.ndarray, row_indices: np.ndarray, codes: np.ndarray
) -> list[Disagreement]:
    """Return the items whose value is not the mode of their cluster and is characteristic of another cluster.

    A value is characteristic of the cluster in which it occurs most, if it is the majority value there. A sector may
    therefore dominate several clusters, and an outcome that is rare everywhere, such as a default, never disagrees.
    """
    if not len(item_indices):
        return []
    counts = compute_contingency_matrix(row_indices, codes, (len(labels), len(values)))
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    modal_codes, modal_rows = counts.argmax(axis=1), counts.argmax(axis=0)
    is_characteristic = proportions[modal_rows, np.arange(len(values))] > 0.5
    is_disagreement = (
        (counts < counts.max(axis=1, keepdims=True)) & (counts < counts.max(axis=0)) & is_characteristic
    )
    indices = np.flatnonzero(is_disagreement[row_indices, codes])
    indices = indices[np.argsort(proportions[row_indices[indices], codes[indices]], kind="stable")]
    return [
        Disagreement(
            item_index, labels[row], values[code], values[modal_codes[row]], labels[modal_rows[code]]
        )
        for item_index, row, code in zip(
            item_indices[indices].tolist(), row_indices[indices], codes[indices], strict=True
        )
    ]


def _encode_column(column: pd.Series) -> tuple[np.ndarray, list[str], bool]:
    """Return each item's integer code (-1 if missing), the text of each code, and whether the codes are ordered."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        column = column.cat.remove_unused_categories()
        return column.cat.codes.to_numpy(), list(map(str, column.cat.categories)), True
    if pd.api.types.is_bool_dtype(column) or not pd.api.types.is_numeric_dtype(column):
        texts = column.astype("str").where(column.notna(), "")
        values = sorted(set(texts) - {""}, key=_make_natural_sort_key)
        if scale := _match_ordinal_scale(values):
            values.sort(key=lambda value: scale.get(value, np.inf))
        return pd.Index(values, dtype="str").get_indexer(pd.Index(texts)), values, bool(scale)
    numbers = column.astype(float).replace([np.inf, -np.inf], np.nan)
    if numbers.nunique() <= _MAX_DISTINCT_VALUES:
        codes, distinct_values = pd.factorize(numbers, sort=True)
        return codes, [f"{value:.12g}" for value in distinct_values], True
    bin_edges = np.unique(
        numbers.quantile(np.arange(1, _QUANTILE_BIN_COUNT) / _QUANTILE_BIN_COUNT, interpolation="lower")
    )
    bin_indices = pd.Series(np.searchsorted(bin_edges, numbers), numbers.index).where(numbers.notna())
    bin_ranges = numbers.groupby(bin_indices).agg(["min", "max"]).to_numpy()
    bin_labels = [
        _format_bin_edge(low) if low == high else f"{_format_bin_edge(low)} to {_format_bin_edge(high)}"
        for low, high in bin_ranges
    ]
    return pd.factorize(bin_indices, sort=True)[0], bin_labels, True


def _make_natural_sort_key(text: str) -> list[tuple[int, str]]:
    """Return a key that sorts digits numerically, so that "Stage 2" precedes "Stage 10"."""
    return [(len(part) if part.isdecimal() else 0, part.casefold()) for part in re.split(r"(\d+)", text)]


def _match_ordinal_scale(values: list[str]) -> dict[str, int]:
    """Return the rank of each value on the first ordinal scale that contains them all, or an empty dict."""
    for scale, _ in _ORDINAL_SCALES:
        ranks = {level.casefold(): rank for rank, level in enumerate(scale)}
        rated_values = [value for value in values if value not in _NOT_RATED]
        if all(value.casefold() in ranks for value in rated_values):
            return {value: ranks[value.casefold()] for value in rated_values}
    return {}


def _select_speculative_grades(values: list[str]) -> list[str]:
    """Return the `values` below investment grade, if they are credit ratings.

    A, B and C alone could be any kind of grade, so at least one value must start with two letters.
    """
    rated_values = set(values) - _NOT_RATED
    for scale, first_speculative in _ORDINAL_SCALES:
        if (
            first_speculative
            and rated_values <= set(scale)
            and any(value[:2].isalpha() and len(value) > 1 for value in rated_values)
        ):
            return [value for value in values if value in scale[scale.index(first_speculative) :]]
    return []


def _format_bin_edge(value: float) -> str:
    """Format `value` with six significant digits or, if it is large, in full without an exponent."""
    return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:,g}"
