"""The JSON keys of each record type. The DataFrames of the Python API use them as column names.

Users' programs read these keys, so a release may add one, and never renames or removes one. Importing the package
`reporting.portfolio` adds the keys of its types.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import pandas as pd

from ..analysis import LineageEntry
from ..clustering import ClusterAssignment, CrossValidationScore
from ..config import ClusteringConfig, ClusteringKey, PortfolioConfig
from ..dataset import Diagnostic
from ..decomposition import Decomposition
from ..explanation import FeatureProfile, InteractionPattern
from ..labeling import DecisionRule, ThresholdCondition
from ..monitoring import ClusterChange, FeatureChange, Mover, Outlier, Reason, ValueRate
from ..schema import KeyMap, declare_keys

JSON_KEYS: dict[type, KeyMap] = {
    Diagnostic: declare_keys(("topic", "category"), ("text", "message"), "details", "option"),
    CrossValidationScore: declare_keys(
        "k",
        "stability",
        ("shuffled_stability", "null_stability"),
        ("fit", "explained_variance_ratio"),
        ("shuffled_fit", "null_explained_variance_ratio"),
        ("chance", "null_standard_error"),
        ("crowding", "boundary_density"),
    ),
    LineageEntry: declare_keys(
        "date",
        ("data", "dataset_name"),
        "data_sha256",
        ("step", "origin"),
        "as_of",
        ("fit", "explained_variance_ratio"),
    ),
    ClusteringKey: declare_keys("method", "k"),
    FeatureProfile: declare_keys(
        "feature",
        "kind",
        ("members", "member_value"),
        ("rest", "rest_value"),
        "direction",
        ("gap", "effect_size"),
        "level",
    ),
    InteractionPattern: declare_keys("text", ("members", "member_value"), ("rest", "rest_value")),
    DecisionRule: declare_keys(
        "conditions",
        ("members", "member_count"),
        ("caught", "true_positive_count"),
        ("others", "false_positive_count"),
    ),
    ThresholdCondition: declare_keys("feature", "is_above", "threshold"),
    Reason: declare_keys("feature", "value", ("typical", "median")),
    FeatureChange: declare_keys("feature", "before", "after"),
    ClusterChange: declare_keys(
        "label",
        "title",
        "name",
        ("before", "earlier_size"),
        ("after", "later_size"),
        ("moved_in", "moved_in_count"),
        ("moved_out", "moved_out_count"),
        ("entered", "entered_count"),
        ("left", "exited_count"),
        "events",
        "drift",
    ),
    Mover: declare_keys(
        "item",
        ("before", "earlier_label"),
        ("after", "later_label"),
        "confidence_before",
        "confidence_after",
        ("since", "change_date"),
    ),
    ValueRate: declare_keys(
        ("group", "label"), "value", "count", ("of", "total"), ("share", "proportion"), "ci", "lift"
    ),
    Decomposition: declare_keys("method", "k", "error", "iterations", "converged", "clusters", "labels"),
    ClusterAssignment: declare_keys("method", "k", "labels", "confidence", ("core", "is_core")),
    Outlier: declare_keys("item", ("group", "label"), "score", ("odd", "is_outlier"), "kind"),
    ClusteringConfig: declare_keys(
        "methods",
        "ks",
        "transform",
        "solver",
        "preset",
        "start",
        "end",
        "seed",
        "exclude",
        "ticks",
        "labels",
        "against",
        "alpha",
        "beta",
        "order",
        "search",
    ),
    PortfolioConfig: declare_keys(
        ("goal", "objective.goal"),
        ("holdings", "accounts.holdings"),
        ("turnover", "constraints.turnover"),
        ("max_weight", "constraints.max_weight"),
        ("max_group", "constraints.max_group"),
        ("stocks", "constraints.stocks"),
        ("keep", "constraints.keep"),
        ("never", "constraints.never"),
        ("only", "constraints.only"),
        ("funds", "constraints.funds"),
        ("target_risk", "constraints.target_risk"),
        ("max_gains", "orders.max_gains"),
        ("deposit", "orders.deposit"),
        ("sell", "orders.sell"),
        ("buy", "orders.buy"),
        ("by_account", "accounts.by_account"),
        ("account", "accounts.account"),
        ("currency", "accounts.currency"),
        "cost",
        ("capital", "orders.capital"),
        ("benchmark", "objective.benchmark"),
        ("pick", "objective.pick"),
        ("per_group", "objective.per_group"),
        ("weighting", "objective.weighting"),
        ("train", "backtest.train"),
        ("test", "backtest.test"),
        ("lot_method", "accounts.lot_method"),
        ("tax_exempt", "accounts.tax_exempt"),
        ("deposit_account", "orders.deposit_account"),
    ),
}


def to_record(instance: object) -> dict[str, Any]:
    """Return the attributes of `instance` by their JSON keys."""
    record = {key: attrgetter(attribute)(instance) for key, attribute in JSON_KEYS[type(instance)].items()}
    return record | {"lots": to_records(record["lots"])} if "lots" in record else record


def to_records(instances: Iterable[object]) -> list[dict[str, Any]]:
    return [to_record(instance) for instance in instances]


def to_frame(instances: Iterable[object], record_type: type) -> pd.DataFrame:
    """Return one row for each instance, with the JSON keys of `record_type` as columns even if there are none."""
    return pd.DataFrame(to_records(instances), columns=list(JSON_KEYS[record_type]))
