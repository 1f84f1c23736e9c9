"""Tests that table analyses saved by earlier releases keep their clusters, and can be applied to later data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.monitoring_data import run_comparison
from trendtui.engine.clustering import CentroidModel
from trendtui.engine.clustering.centroid_model import Prediction
from trendtui.engine.config import DEFAULT_CONFIG, AnalysisConfig, DataSource
from trendtui.engine.labeling import get_cluster_name
from trendtui.engine.monitoring import assign_items
from trendtui.engine.pipeline.loader import build_later_config, create_analysis, open_analysis
from trendtui.engine.pipeline.stages import ensure_clustered, ensure_k_sweep_fitted
from trendtui.engine.storage.archive import read_archive, serialize_analysis

ARCHIVE_DIRECTORY = Path(__file__).parents[1] / "saved"
pytestmark = pytest.mark.parametrize(("version", "name"), [(1, "ratios"), (2, "ratios"), (2, "own")])


def load_legacy_analysis(version, name):
    expected = json.loads((ARCHIVE_DIRECTORY / f"format-{version}.json").read_text())[name]
    saved = open_analysis(
        AnalysisConfig(DataSource((str(ARCHIVE_DIRECTORY / f"format-{version}-{name}.trendtui"),)))
    )
    assert saved.selected_fit.labels.tolist() == expected["labels"]
    if version == 1:  # format 1 stores a validation result only for the suggested clustering
        saved = replace(saved, config=replace(saved.config, use=saved.suggested_key))
        expected["labels"] = saved.results.model_selection.suggested.labels.tolist()
    return ensure_clustered(saved), expected


def get_cluster_names(analysis):
    return [
        get_cluster_name(analysis, analysis.selected_fit, label) for label in range(analysis.selected_fit.k)
    ]


def transfer_to_next_period(saved):
    """Return the analysis of a later period that has every firm unchanged, plus a copy of each under a new id."""
    dataset, user_labels = saved.dataset, saved.preprocessed.user_labels
    text_data = dataset.text_data.drop(
        columns=[user_labels.column] if user_labels and user_labels.column else []
    )
    repeated_items = [*dataset.items, *dataset.items]
    index = [*dataset.items, *(f"new {item}" for item in dataset.items)]
    later_dataset = replace(
        dataset,
        numeric_data=dataset.numeric_data.loc[repeated_items].set_axis(index),
        text_data=text_data.loc[repeated_items].set_axis(index),
        categorical_columns=tuple(column for column in dataset.categorical_columns if column in text_data),
        sector_column=dataset.sector_column if dataset.sector_column in text_data else None,
    )
    return run_comparison(
        saved, create_analysis(later_dataset, build_later_config(saved, DEFAULT_CONFIG, later_dataset))
    ).later


def compute_min_recall(saved, labels):
    """Return the lowest recall of any cluster on copies of its members, under both `compare` and `assign`."""
    compared_labels = transfer_to_next_period(saved).selected_fit.labels[len(labels) :]
    assigned_labels = assign_items(saved, saved.selected_fit, saved.dataset).labels
    return min(
        np.mean(predicted_labels[labels == label] == label)
        for predicted_labels in (compared_labels, assigned_labels)
        for label in set(labels) - {-1}
    )


def test_legacy_archive_keeps_labels_names_and_validation(version, name):
    saved, expected = load_legacy_analysis(version, name)
    assert ensure_k_sweep_fitted(saved).selected_fit.labels.tolist() == expected["labels"]
    assert saved.get_validation(saved.selected_fit).level == expected["verdict"]
    if version > 1:  # format 1 does not store names
        assert get_cluster_names(saved) == expected["names"]


def test_legacy_archive_transfers_and_round_trips(version, name, tmp_path):
    saved, expected = load_legacy_analysis(version, name)
    labels = np.array(expected["labels"])
    (tmp_path / "next.trendtui").write_bytes(serialize_analysis(transfer_to_next_period(saved)))
    later = read_archive(tmp_path / "next.trendtui")
    assert np.array_equal(later.selected_fit.labels[: len(labels)], labels) and get_cluster_names(
        later
    ) == get_cluster_names(saved)
    assert [entry.date is None for entry in later.results.lineage] == [True, False]
    assert compute_min_recall(saved, labels) >= 0.8


def test_constant_model_has_zero_min_recall(version, name, monkeypatch):
    def predict_zero(model, values, monitor):
        zeros = np.zeros(len(values), int)
        return Prediction(zeros, zeros, np.eye(len(model.centroids))[zeros], zeros)

    monkeypatch.setattr(CentroidModel, "predict", predict_zero)
    saved, expected = load_legacy_analysis(version, name)
    assert compute_min_recall(saved, np.array(expected["labels"])) == 0
