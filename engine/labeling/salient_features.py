"""Selects and describes the few features that distinguish each cluster and apply to most of its members.

*The rest* are the items outside a cluster. A feature of `PRESENCE_KIND` indicates whether a column has a value, and
`get_source_column` returns that column.
"""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..explanation import (
    PRESENCE_KIND,
    FeatureProfile,
    describe_presence,
    get_source_column,
    is_incidental_feature,
    profile_clusters,
)
from ..preprocessing import Features
from .feature_formatting import (
    abbreviate_feature_phrase,
    format_feature_phrase,
    format_feature_value,
    get_feature_display_name,
    get_price_feature,
)
from .name_inheritance import match_names_to_clusters

# An effect size measures how far a cluster's values are from the rest's, from 0 (alike) to 1 (no overlap).
_MIN_EFFECT_SIZE = 0.3  # a member then outranks a random non-member about two times in three
_MIN_Z_SCORE = 3  # the effect size must also reach this many standard errors, which matters in small clusters
_SUFFICIENT_EFFECT_SIZE = 0.8  # passes regardless of the z-score
# Required after subtracting one standard error. A member then outranks a non-member five times in six.
_MIN_DEFINING_EFFECT_SIZE = 0.65
_MIN_MEMBER_COVERAGE = 0.6  # the fraction of members that a salient feature must apply to
_MIN_REDUNDANT_CORRELATION = 0.8  # the correlation at which a second feature adds nothing to a description
_MAX_SALIENT_FEATURES = 6  # the later ones distinguish clusters that share their top features
# Among features with similar effect sizes, the penalties favor short and non-technical names.
_PENALTY_PER_CHARACTER, _MAX_UNPENALIZED_LENGTH, _MAX_LENGTH_PENALTY = 0.006, 18, 0.25
_MID_RANGE_PENALTY, _TECHNICAL_FEATURE_PENALTY = 0.3, 0.45
_OPPOSITE_SIGN_BONUS = 0.1  # a loss against a profit is more informative than a small against a large profit
_PLURAL_PATTERN = re.compile(r"\S*[^siu\s]s( |$)")  # a first word like "trades", but not "status" or "excess"
_MIN_STANDALONE_LEVEL_LENGTH = 4  # "Europe" is clear on its own, but "AA" needs its column's name
# Terms for a negative member median against a positive rest median, by pattern of the feature's name. A ratio to
# equity, capital or debt is negative whenever its denominator is, so it does not imply a loss.
_NEGATIVE_VALUE_PATTERNS = {
    "loss-making": re.compile(
        r"(?!.*(growth|change|equity|capital|invest|debt|book|interest))"
        r"((net|operating|pre.?tax|profit).(profit|income|margin)|ebit|.*return.on.(assets|sales)|(npm|roa)$)",
        re.IGNORECASE,
    ),
    "negative equity": re.compile(r"(total.)?(debt|liabilities).{1,4}equity", re.IGNORECASE),
    "shrinking": re.compile(r"(sales?|revenue).growth", re.IGNORECASE),
}


@dataclass(frozen=True)
class SalientFeature:
    phrase: str  # "high turnover"
    clause: str  # "high turnover: 190% against 40%"
    is_defining: bool = False  # a user-supplied column in which members and the rest barely overlap
    has_rest_value: bool = True  # the clause ends with the rest's value


def find_salient_features(analysis: Analysis, fit: Decomposition) -> dict[int, list[SalientFeature]]:
    """Return a few non-redundant salient features for each non-empty cluster, by label.

    Features that named the cluster in the previous period come first, and the others by descending salience.
    """
    previous_names = match_names_to_clusters(analysis.results.earlier_names, analysis, fit)
    return {
        label: _select_salient_features(
            analysis,
            fit.labels == label,
            profiles,
            previous_names[label].name if label in previous_names else "",
        )
        for label, profiles in profile_clusters(analysis.preprocessed.features, fit.labels).items()
    }


def _select_salient_features(
    analysis: Analysis, is_member: np.ndarray, profiles: tuple[FeatureProfile, ...], previous_name: str
) -> list[SalientFeature]:
    features, size = analysis.preprocessed.features, int(is_member.sum())
    # The standard error of an effect size under the null hypothesis.
    standard_error = ((1 / size + 1 / max(len(is_member) - size, 1)) / 3) ** 0.5
    min_effect_size = np.clip(_MIN_Z_SCORE * standard_error, _MIN_EFFECT_SIZE, _SUFFICIENT_EFFECT_SIZE)
    # The sector has a separate clause in the description. An incidental feature is a stock's age or listing.
    candidates = [
        profile
        for profile in profiles
        if profile.effect_size >= min_effect_size
        and profile.feature != analysis.dataset.sector_column
        and not is_incidental_feature(analysis.preprocessed, profile.feature)
    ]
    # A small cluster is often mid-range by chance, so that direction must always pass the z-score threshold.
    candidates = [
        profile
        for profile in candidates
        if profile.direction != "middle" or profile.effect_size >= _MIN_Z_SCORE * standard_error
    ]
    salience = {profile: _compute_salience(analysis, profile) for profile in candidates}
    previous_phrases = previous_name.casefold().split(", ")

    def get_member_values(profile: FeatureProfile) -> np.ndarray:
        return features.raw[is_member, features.names.index(get_source_column(profile.feature))]

    @cache  # most candidates are never described
    def describe_profile(profile: FeatureProfile) -> SalientFeature:
        return _describe_feature(analysis, profile, get_member_values(profile), previous_phrases)

    def get_sort_key(profile: FeatureProfile) -> tuple[int, float, str]:
        phrase = describe_profile(profile).phrase.casefold() if previous_name else None
        return (
            previous_phrases.index(phrase) if phrase in previous_phrases else len(previous_phrases),
            -salience[profile],
            profile.feature,
        )

    candidates = [
        profile for profile in candidates if _has_sufficient_coverage(profile, get_member_values(profile))
    ]
    salient_features: list[SalientFeature] = []
    selected_columns: list[np.ndarray] = []
    for profile in sorted(candidates, key=get_sort_key):
        feature_index = features.names.index(get_source_column(profile.feature))
        description = describe_profile(profile)
        if salient_features and salience[profile] < _MIN_EFFECT_SIZE:
            continue
        if any(other.phrase == description.phrase for other in salient_features):
            continue
        if profile.kind != "category":
            column = _standardize_column(features, feature_index, profile.kind)
            if any(abs(np.mean(column * other)) >= _MIN_REDUNDANT_CORRELATION for other in selected_columns):
                continue
            selected_columns.append(column)
        is_user_column = (
            get_price_feature(analysis, profile.feature) is None and profile.kind != PRESENCE_KIND
        )
        salient_features.append(
            replace(
                description,
                is_defining=is_user_column
                and salience[profile] - standard_error >= _MIN_DEFINING_EFFECT_SIZE,
            )
        )
        if len(salient_features) == _MAX_SALIENT_FEATURES:
            break
    return salient_features


def _standardize_column(features: Features, feature_index: int, kind: str) -> np.ndarray:
    column = (
        np.isnan(features.raw[:, feature_index])
        if kind == PRESENCE_KIND
        else features.scaled[:, feature_index]
    )
    return (column - column.mean()) / column.std()


def _compute_salience(analysis: Analysis, profile: FeatureProfile) -> float:
    """Return the effect size, adjusted for how informative and readable the feature is."""
    phrase = abbreviate_feature_phrase(analysis, get_source_column(profile.feature))
    excess_length = max(0, len(phrase) - _MAX_UNPENALIZED_LENGTH)
    salience = profile.effect_size - min(_PENALTY_PER_CHARACTER * excess_length, _MAX_LENGTH_PENALTY)
    price_feature = get_price_feature(analysis, profile.feature)
    if price_feature and price_feature.is_technical:
        salience -= _TECHNICAL_FEATURE_PENALTY
    if profile.direction == "middle":
        salience -= _MID_RANGE_PENALTY
    return salience + _OPPOSITE_SIGN_BONUS if _find_negative_value_term(analysis, profile) else salience


def _has_sufficient_coverage(profile: FeatureProfile, member_values: np.ndarray) -> bool:
    """Return whether `profile` applies to `_MIN_MEMBER_COVERAGE` of the members. Missing values count against it."""
    if profile.member_value is None or profile.rest_value is None:
        return False
    observed_fraction = float(np.mean(~np.isnan(member_values)))
    match profile.kind, profile.direction:
        case "number", "higher":
            coverage = float(np.mean(member_values > profile.rest_value))
        case "number", "lower":
            coverage = float(np.mean(member_values < profile.rest_value))
        case "number", _:  # in the middle, or at both ends
            coverage = observed_fraction
        case _, direction:
            matching_fraction = profile.member_value if direction == "higher" else 1 - profile.member_value
            coverage = (
                matching_fraction if profile.kind == PRESENCE_KIND else observed_fraction * matching_fraction
            )
    return coverage >= _MIN_MEMBER_COVERAGE


def _describe_feature(
    analysis: Analysis, profile: FeatureProfile, member_values: np.ndarray, previous_phrases: list[str]
) -> SalientFeature:
    """Describe `profile`. A phrase in `previous_phrases`, from the cluster's earlier name, is reused if valid."""
    feature, is_higher = profile.feature, profile.direction == "higher"
    feature_phrase = format_feature_phrase(analysis, get_source_column(feature))
    if profile.kind == "number":
        return _describe_numeric_feature(analysis, profile, feature_phrase, member_values, previous_phrases)
    fractions_text = f"{profile.member_value:.0%} against {profile.rest_value:.0%}"
    if profile.kind == PRESENCE_KIND:
        phrase = f"with {feature_phrase}" if is_higher else f"without {feature_phrase}"
        return SalientFeature(phrase, f"{describe_presence(profile)}: {feature_phrase}, {fractions_text}")
    if profile.level:
        feature_phrase = (
            profile.level
            if len(profile.level) >= _MIN_STANDALONE_LEVEL_LENGTH
            else f"{feature_phrase} {profile.level}"
        )
    phrase = f"mostly {feature_phrase}" if is_higher else f"seldom {feature_phrase}"
    return SalientFeature(phrase, f"{phrase}: {fractions_text}")


def _describe_numeric_feature(
    analysis: Analysis,
    profile: FeatureProfile,
    feature_phrase: str,
    member_values: np.ndarray,
    previous_phrases: list[str],
) -> SalientFeature:
    feature, short_phrase = profile.feature, abbreviate_feature_phrase(analysis, profile.feature)
    member_text, rest_text = (
        format_feature_value(analysis, feature, value) for value in (profile.member_value, profile.rest_value)
    )
    if profile.direction in ("middle", "extremes"):
        low, high = (
            format_feature_value(analysis, feature, value)
            for value in np.nanquantile(member_values, [0.25, 0.75])
        )
        if profile.direction == "middle":
            return SalientFeature(
                f"mid-range {short_phrase}",
                f"mid-range {feature_phrase}: typically {low} to {high}",
                has_rest_value=False,
            )
        return SalientFeature(
            f"extreme {short_phrase}",
            f"extreme {feature_phrase}: half are under {low} or over {high}",
            has_rest_value=False,
        )
    is_count = (
        bool(_PLURAL_PATTERN.match(feature_phrase)) and member_text.isdecimal() and rest_text.isdecimal()
    )
    high_word, low_word = (
        ("many", "few") if is_count and not np.nansum(member_values % 1) else ("high", "low")
    )
    qualifier = high_word if profile.direction == "higher" else low_word
    if qualifier == "high" and (profile.member_value or 0) < 0:  # "high return" would suggest a gain
        qualifier = "less negative"
    phrase, domain_term = f"{qualifier} {short_phrase}", _find_domain_term(analysis, profile, member_values)
    if domain_term and phrase.casefold() not in previous_phrases:
        return SalientFeature(
            domain_term, f"{domain_term}: {feature_phrase} {member_text} against {rest_text}"
        )
    return SalientFeature(phrase, f"{qualifier} {feature_phrase}: {member_text} against {rest_text}")


def _find_domain_term(analysis: Analysis, profile: FeatureProfile, member_values: np.ndarray) -> str:
    """Return the financial term for such values, such as "loss-making", or "" if there is none."""
    if price_feature := get_price_feature(analysis, profile.feature):
        return price_feature.high_phrase if profile.direction == "higher" else price_feature.low_phrase
    return (
        _find_negative_value_term(analysis, profile)
        if np.mean(member_values < 0) >= _MIN_MEMBER_COVERAGE
        else ""
    )


def _find_negative_value_term(analysis: Analysis, profile: FeatureProfile) -> str:
    if not (profile.member_value or 0) < 0 < (profile.rest_value or 0):
        return ""
    name = get_feature_display_name(analysis, profile.feature)
    return next((term for term, pattern in _NEGATIVE_VALUE_PATTERNS.items() if pattern.match(name)), "")
