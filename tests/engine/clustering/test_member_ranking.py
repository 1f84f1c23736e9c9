"""Tests of the order of cluster members and the summary of their confidence."""

import numpy as np
import pytest

from trendtui.engine.clustering import ClusterAssignment
from trendtui.engine.clustering.member_ranking import (
    compute_cluster_confidence,
    rank_members,
    sort_items_by_cluster,
)
from trendtui.engine.decomposition import build_decomposition_from_labels


def make_fit(labels, probabilities=None):
    return build_decomposition_from_labels(
        np.ones((len(labels), 1)), "kmeans", np.array(labels), max(labels) + 1, probabilities
    )


def make_assignment(fit, confidence):
    confidence = np.array(confidence)
    return ClusterAssignment(
        fit.method, fit.k, fit.labels, confidence, confidence >= 0.9, fit.labels[:, None]
    )


def test_members_rank_by_confidence_before_weight():
    fit = make_fit([0, 0, 0, 1], np.array([[0.6, 0.4], [0.7, 0.3], [0.9, 0.1], [0, 1]]))
    assert rank_members(fit, 0).tolist() == [2, 1, 0]
    assert rank_members(fit, 0, make_assignment(fit, [1, 0.5, 0.5, 1])).tolist() == [0, 2, 1]


def test_unassigned_items_have_no_mean_confidence():
    assignment = make_assignment(make_fit([0, 0, -1]), [1, 0.5, 0])
    assert compute_cluster_confidence(assignment, 0, np.array([0, 1])) == (1, pytest.approx(0.75))
    assert compute_cluster_confidence(assignment, -1, np.array([2])) == (0, None)


def test_largest_part_of_split_sorts_first():
    fit, finer_fit = make_fit([-1, 1, 0, 0, 0]), make_fit([-1, 1, 2, 0, 2])
    assert sort_items_by_cluster(fit, [fit, finer_fit], None).tolist() == [2, 4, 3, 1, 0]
