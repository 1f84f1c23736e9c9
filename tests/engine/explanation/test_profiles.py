"""Tests of the descriptive statistics that compare a cluster's members with the other items."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trendtui.engine.explanation.distributions import compute_feature_distribution
from trendtui.engine.explanation.item_explanation import explain_item
from trendtui.engine.explanation.profiles import profile_clusters
from trendtui.engine.preprocessing.features import scale_features


def make_features(**columns):
    frame = pd.DataFrame(columns)
    return scale_features(frame.select_dtypes("number"), frame.select_dtypes(exclude="number"))


@given(st.lists(st.tuples(st.sampled_from([2, 3, 5, 8.5, np.nan]), st.integers(-1, 3)), max_size=30))
def test_profile_medians_match_numpy(rows):
    values, labels = map(np.array, zip((2.0, 0), (7.0, 1), *rows, strict=True))
    for label, (profile, *_) in profile_clusters(make_features(x=values), labels).items():
        masks = [labels == label, (labels != label) & (labels >= 0)]
        observed_subsets = [values[mask & ~np.isnan(values)] for mask in masks]
        assert [profile.member_value, profile.rest_value] == [
            np.median(subset) if subset.size else None for subset in observed_subsets
        ]


def test_profile_direction_and_fractions_by_feature_kind():
    x = np.arange(90.0)
    labels = 1 * ((x < 15) | (x >= 75))
    features = make_features(x=x, flag=1.0 * labels, sector=np.where(labels, "Utilities", ["a", "b"] * 45))
    number, flag, sector = profile_clusters(features, labels)[1]
    assert number.direction == "extremes"
    assert (flag.member_value, flag.rest_value, flag.direction) == (1, 0, "higher")
    assert (sector.title, sector.member_value, sector.rest_value) == ("sector: Utilities", 1, 0)
    distribution = compute_feature_distribution(features, labels, 1, "sector")
    assert dict(zip(distribution.levels, distribution.member_fractions, strict=True)) == {
        "Utilities": 1,
        "a": 0,
        "b": 0,
    }


def test_histogram_range_excludes_extreme_outlier():
    labels = np.arange(400) % 2
    x = np.random.default_rng(0).normal(size=400) + 3 * labels
    x[:2] = 1e12, np.nan
    distribution = compute_feature_distribution(make_features(x=x), labels, 1, "x")
    assert (
        distribution.bin_edges[-1] < 10
        and distribution.out_of_range_count >= 1
        and distribution.missing_count == 1
    )
    assert (
        distribution.member_fractions.sum() == pytest.approx(1) and distribution.member_fractions.max() < 0.3
    )
    assert distribution.member_fractions.argmax() > distribution.rest_fractions.argmax()


def test_explain_item_without_explanation_compares_means():
    labels = np.repeat([0, 1, 2], 3)
    features = make_features(x=[1, 2, 3, 11, 12, 13, 21, 22, 25.0], y=[1, 2, 3, 1, 2, 3, 1, 2, np.nan])
    explanation = explain_item(None, features, labels, 8, max_count=2)
    top_feature = explanation.supporting_features[0]
    assert (top_feature.feature, top_feature.value, explanation.is_tested) == ("x", 25, False)
    assert top_feature.percentile == pytest.approx(100 * 8.5 / 9)
    assert (explanation.runner_up, explanation.imputed_features, explanation.neighbors[0].index) == (
        1,
        ("y",),
        7,
    )
