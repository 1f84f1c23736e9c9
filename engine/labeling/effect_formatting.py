"""Converts an explanation to a data frame, and formats its effects with the features' display names.

An *explanation* has the significance tests of the features that distinguish each cluster. An *effect* is the test
result of one feature or interaction, and a *profile* has a feature's descriptive statistics.
"""

import re

import pandas as pd

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..explanation import ClusterEffect, FeatureProfile
from .cluster_names import get_cluster_name
from .feature_formatting import get_feature_display_name

EXPLANATION_COLUMNS = (
    *("group", "group_name", "feature", "feature_name", "level", "direction", "members", "rest"),
    *("effect", "low", "high", "p", "significant", "published_p", "duplicate_of"),
)


def build_explanation_frame(analysis: Analysis, fit: Decomposition) -> pd.DataFrame:
    """Return one row per cluster and feature or significant interaction, strongest first within each cluster.

    `feature` is the column name, and `feature_name` its display name. `effect` is the median decrease in a
    classifier's cross-entropy, in nats, and `low` and `high` are its confidence interval. `p` is corrected for multiple
    testing, and `published_p` is the uncorrected p-value of the sign test. `members` and `rest` are the feature's
    median or frequency inside and outside the cluster. An untested cluster has only those two, and no effects.
    """
    explanation = analysis.get_explanation(fit)
    rows = []
    for cluster in explanation.clusters if explanation else ():
        cluster_fields = {
            "group": cluster.label,
            "group_name": get_cluster_name(analysis, fit, cluster.label),
        }
        if cluster.effects:
            rows += [cluster_fields | _build_effect_row(analysis, effect) for effect in cluster.effects]
        else:
            rows += [cluster_fields | _build_profile_row(analysis, profile) for profile in cluster.profiles]
    numeric_dtypes = dict.fromkeys(("members", "rest", "effect", "low", "high", "p", "published_p"), float)
    return pd.DataFrame(rows, columns=EXPLANATION_COLUMNS).astype(numeric_dtypes)


def format_effect_title(analysis: Analysis, effect: ClusterEffect | FeatureProfile) -> str:
    """Return the feature's display name, with its level if categorical, or the names of an interaction's features."""
    if isinstance(effect, ClusterEffect) and effect.pattern:
        return " × ".join(get_feature_display_name(analysis, feature) for feature in effect.features)
    profile = effect if isinstance(effect, FeatureProfile) else effect.profiles[0]
    name = get_feature_display_name(analysis, profile.feature)
    return f"{name}: {profile.level}" if profile.level else name


def substitute_display_names(analysis: Analysis, text: str, features: tuple[str, ...]) -> str:
    """Return `text`, such as an interaction pattern, with each of `features` replaced by its display name."""
    names_pattern = "|".join(map(re.escape, sorted(features, key=len, reverse=True)))
    return re.sub(
        rf"(?<!\S)({names_pattern})(?![^\s,:])",
        lambda match: get_feature_display_name(analysis, match[0]),
        text,
    )


def _build_profile_row(analysis: Analysis, profile: FeatureProfile) -> dict[str, object]:
    return {
        "feature": profile.feature,
        "feature_name": get_feature_display_name(analysis, profile.feature),
        "level": profile.level,
        "direction": profile.direction,
        "members": profile.member_value,
        "rest": profile.rest_value,
        "significant": False,
    }


def _build_effect_row(analysis: Analysis, effect: ClusterEffect) -> dict[str, object]:
    row = _build_profile_row(analysis, effect.profiles[0])
    if pattern := effect.pattern:
        row = {
            "feature": effect.title,
            "feature_name": format_effect_title(analysis, effect),
            "level": substitute_display_names(analysis, pattern.text, effect.features),
            "direction": effect.direction,
            "members": pattern.member_value,
            "rest": pattern.rest_value,
        }
    return row | {
        "effect": effect.median,
        "low": effect.ci[0],
        "high": effect.ci[1],
        "p": effect.p,
        "significant": effect.significant,
        "published_p": effect.published_p,
        "duplicate_of": effect.duplicate_of,
    }
