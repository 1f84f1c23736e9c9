"""Noise alone is never reported as a move."""

import numpy as np
import pytest

from tests.support.monitoring_data import (
    make_analysis,
    make_clustered_analysis,
    make_feature_dataset,
    run_comparison,
)


@pytest.mark.parametrize("noise_std", [0.15, 0.3])
def test_only_planted_move_exceeds_noise(noise_std):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 3))
    values[0] = 1.5
    earlier = make_clustered_analysis(make_feature_dataset(values), k=3)
    later_values = values + rng.normal(0, noise_std, values.shape)
    later_values[0] = -1.5
    comparison = run_comparison(earlier, make_analysis(make_feature_dataset(later_values)))
    assert [move.item for move in comparison.moved] == ["F0"]
    assert len(comparison.relabeled) > 10


def test_moves_of_most_members_exceed_noise():
    rng = np.random.default_rng(0)
    labels = np.arange(150) % 3
    later_labels = np.where((labels == 2) & (np.arange(150) < 90), 1, labels)
    earlier, later = (
        make_feature_dataset(8 * np.eye(3, 4)[period_labels] + rng.normal(size=(150, 4)))
        for period_labels in (labels, later_labels)
    )
    comparison = run_comparison(make_clustered_analysis(earlier, k=3, transform="rank"), make_analysis(later))
    assert {move.item for move in comparison.moved} == {f"F{row}" for row in range(2, 90, 3)}
