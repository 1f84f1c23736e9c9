"""Fits a short threshold rule for each cluster of a table, in the data's units, and scores it on held-out rows.

A rule is one branch of a decision tree, grown for one cluster: each step adds the threshold with the best F1 score.
It is implemented here because importing scikit-learn's tree takes longer than the clustering.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..analysis import Analysis
from ..clustering import OrderedTable
from ..decomposition import Decomposition, sample_row_indices
from .feature_formatting import format_feature_value, get_feature_display_name

MAX_CONDITIONS = 3  # a longer rule does not fit one line
MIN_F1_GAIN = 0.03  # the improvement that justifies one more condition
MIN_CLUSTER_SIZE = 6  # leaves two held-out members to score the rule on
HOLDOUT_STRIDE = 3  # every third row is held out
MAX_TRAINING_ROWS = 3_000  # bounds the run time; more rows hardly change a rounded threshold
MIN_THRESHOLD_DIGITS, MAX_THRESHOLD_DIGITS = 1, 8  # significant digits


class ThresholdCondition(NamedTuple):
    """A comparison of one feature with a threshold. A missing value satisfies no condition."""

    feature: str
    is_above: bool
    threshold: float


@dataclass(frozen=True)
class DecisionRule:
    """A conjunction of conditions, with its counts on the held-out rows."""

    conditions: tuple[ThresholdCondition, ...]
    member_count: int
    true_positive_count: int  # members that satisfy the rule
    false_positive_count: int  # non-members that satisfy the rule

    @property
    def precision(self) -> float:
        return self.true_positive_count / max(self.true_positive_count + self.false_positive_count, 1)

    @property
    def recall(self) -> float:
        return self.true_positive_count / self.member_count


def get_decision_rules(analysis: Analysis, fit: Decomposition) -> dict[int, DecisionRule]:
    """Return the rules by label, cached per fit. Price data and clusters below `MIN_CLUSTER_SIZE` have none."""
    if analysis.preprocessed.panel:
        return {}

    def compute_rules() -> dict[int, DecisionRule]:
        data = OrderedTable(analysis.preprocessed)
        return _fit_rules(data.column_names, data.get_raw_values(), fit.labels[data.row_order])

    return analysis.preprocessed.cache.get_or_compute((_fit_rules, fit), compute_rules)


def format_decision_rule(analysis: Analysis, rule: DecisionRule) -> str:
    features = analysis.preprocessed.features

    def format_condition(feature: str, is_above: bool, threshold: float) -> str:
        name = get_feature_display_name(analysis, feature)
        if features.kinds[features.names.index(feature)] == "flag":
            return f"{name} is {int(is_above)}"
        threshold_text = format_feature_value(analysis, feature, threshold, exact=True)
        return f"{name} {'>' if is_above else '<'} {threshold_text}"

    return " and ".join(format_condition(*condition) for condition in rule.conditions)


def _fit_rules(
    feature_names: tuple[str, ...], values: np.ndarray, labels: np.ndarray
) -> dict[int, DecisionRule]:
    holdout_rows = np.argsort(labels, kind="stable")[::HOLDOUT_STRIDE]
    training_rows = np.delete(np.arange(len(labels)), holdout_rows)
    training_rows = training_rows[
        sample_row_indices(len(training_rows), MAX_TRAINING_ROWS, np.random.default_rng(0))
    ]
    columns = np.ascontiguousarray(values[training_rows].T)
    sort_indices, rules = np.argsort(columns, axis=1), {}  # NaN sorts last
    for label in np.flatnonzero(np.bincount(labels + 1)[1:] >= MIN_CLUSTER_SIZE).tolist():
        splits = _fit_conditions(columns, sort_indices, labels[training_rows] == label)
        is_match = np.all(
            [
                _evaluate_condition(values[holdout_rows, column_index], is_above, threshold)
                for column_index, is_above, threshold in splits
            ],
            axis=0,
        )
        is_member = labels[holdout_rows] == label
        if splits:
            conditions = tuple(
                ThresholdCondition(feature_names[column_index], is_above, threshold)
                for column_index, is_above, threshold in splits
            )
            counts = is_member.sum(), np.sum(is_match & is_member), np.sum(is_match & ~is_member)
            rules[label] = DecisionRule(conditions, *map(int, counts))
    return rules


def _fit_conditions(
    columns: np.ndarray, sort_indices: np.ndarray, is_member: np.ndarray
) -> list[tuple[int, bool, float]]:
    """Return greedily chosen conditions, each as (column index, whether it is a lower bound, threshold)."""
    splits: list[tuple[int, bool, float]] = []
    member_count = is_member.sum()
    is_match, f1_score = np.ones(len(is_member), bool), 2 * member_count / (member_count + len(is_member))
    while len(splits) < MAX_CONDITIONS and is_match.sum() > 1:
        rows = sort_indices[is_match[sort_indices]].reshape(len(sort_indices), -1)
        sorted_values = np.take_along_axis(columns, rows, axis=1)
        is_observed = ~np.isnan(sorted_values)
        true_positive_counts = np.cumsum(is_member[rows] & is_observed, axis=1)
        selected_counts = np.cumsum(is_observed, axis=1)
        f1_below = 2 * true_positive_counts / np.maximum(selected_counts + member_count, 1)
        f1_above = (
            2
            * (true_positive_counts[:, -1:] - true_positive_counts)
            / np.maximum(selected_counts[:, -1:] - selected_counts + member_count, 1)
        )
        scores = np.stack([f1_below, f1_above])[:, :, :-1] * (sorted_values[:, :-1] < sorted_values[:, 1:])
        is_above, column_index, split_index = np.unravel_index(scores.argmax(), scores.shape)
        if scores.max() < f1_score + MIN_F1_GAIN:
            break
        splits.append(
            (
                int(column_index),
                bool(is_above),
                _choose_rounded_threshold(*sorted_values[column_index, split_index : split_index + 2]),
            )
        )
        is_match, f1_score = (
            is_match & _evaluate_condition(columns[column_index], *splits[-1][1:]),
            scores.max(),
        )
    return splits


def _evaluate_condition(values: np.ndarray, is_above: bool, threshold: float) -> np.ndarray:
    return values > threshold if is_above else values < threshold


def _choose_rounded_threshold(low: float, high: float) -> float:
    """Return the number with the fewest digits in the middle half of [low, high], so that it generalizes."""
    midpoint = low / 2 + high / 2
    candidates = (
        float(f"{midpoint:.{digits}g}") for digits in range(MIN_THRESHOLD_DIGITS, MAX_THRESHOLD_DIGITS + 1)
    )
    return next(
        (candidate for candidate in candidates if abs(candidate - midpoint) <= (high - low) / 4),
        float(midpoint),
    )
