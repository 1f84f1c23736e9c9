"""Tests of the timeline of a dated table."""

import json

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.timeline_data import make_dated_table
from trendtui.tui.cli.main import main

OPTIONS = {"k": 3, "method": "kmeans", "transform": "zscore"}
ROWS, TRUE_LABELS = make_dated_table(np.random.default_rng(0))


@pytest.fixture(scope="module")
def study():
    return trendtui.analyze(ROWS, **OPTIONS)


@pytest.fixture
def table_path(tmp_path):
    ROWS.to_csv(tmp_path / "firms.csv", index=False)
    return str(tmp_path / "firms.csv")


def test_labels_match_true_groups(study):
    label_by_true_group = study.labels.groupby(TRUE_LABELS.iloc[:, -1]).first()
    expected = TRUE_LABELS.map(label_by_true_group.get).astype(object)
    expected.iloc[-1, 0] = None
    timeline = study.timeline()
    assert timeline.details["items"] == list(expected.index)
    assert timeline.details["labels"] == expected.to_numpy().tolist()
    assert timeline.sizes[label_by_true_group[1]].tolist() == [30, 35, 40, 45]
    assert timeline.labels.isna().sum().tolist() == [1, 0, 0, 0]


def test_transitions_count_moves_and_entries(study):
    source, target, entrant = (int(study.labels[item]) for item in ("F87", "F01", "F89"))
    transitions = [tuple(record.values()) for record in study.timeline().details["transitions"]]
    assert transitions == [
        ("2023-06-30", None, entrant, 1),
        *((day, source, target, 5) for day in ("2023-06-30", "2023-09-30", "2023-12-31")),
    ]


def test_page_names_growth_and_item_path(study):
    text = " ".join(repr(study.timeline(item="F15")).split())
    assert "went from 30 to 45 members" in text and "from 2023 Q1, then" in text and "from 2023 Q3." in text


def test_as_of_result_ignores_later_rows():
    first, second = (
        trendtui.analyze(rows, end="2023-09-30", **OPTIONS).timeline().details
        for rows in (ROWS, ROWS[ROWS["date"].astype(str) <= "2023-09-30"])
    )
    assert first["periods"][-1] == "2023-09-30" and first["labels"] == second["labels"]


def test_items_outside_filter_are_absent():
    timeline = trendtui.analyze(ROWS, where="margin < 4", k=2, method="kmeans").timeline()
    assert timeline.labels.loc["F15"].isna().tolist() == [True, True, False, False]


def test_saved_model_applies_to_later_periods(table_path, tmp_path, capsys):
    saved_path = str(tmp_path / "first.trendtui")
    assert (
        main(
            [
                "cluster",
                table_path,
                "-k",
                "3",
                "--transform",
                "zscore",
                "--to",
                "2023-03-31",
                "--save",
                saved_path,
                "--json",
            ]
        )
        == 0
    )
    saved_groups = json.loads(capsys.readouterr().out)["groups"]
    assert main(["timeline", table_path, "--since", saved_path, "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert [sizes[0] for sizes in record["sizes"]] == [group["size"] for group in saved_groups]
    assert sorted(sizes[-1] for sizes in record["sizes"]) == [15, 30, 45]
    assert main(["timeline", saved_path]) == 2 and "--since" in capsys.readouterr().err


def test_export_has_every_path(table_path, tmp_path):
    assert (
        main(
            [
                "timeline",
                table_path,
                "-k",
                "3",
                "--transform",
                "zscore",
                "--table",
                "paths",
                "--out",
                str(tmp_path / "paths.csv"),
            ]
        )
        == 0
    )
    paths = pd.read_csv(tmp_path / "paths.csv", index_col=0)
    assert paths.shape == (90, 4) and (paths.nunique(axis=1) > 1).sum() == 15


def test_undated_table_is_rejected():
    study = trendtui.analyze(ROWS.drop_duplicates("ticker").drop(columns="date"), **OPTIONS)
    with pytest.raises(trendtui.TrendtuiError, match="one row for each item"):
        study.timeline()


def test_single_period_is_rejected(study):
    with pytest.raises(trendtui.TrendtuiError, match="are in one year"):
        study.timeline(period="year")


def test_size_chart_omits_dominant_group():
    rows = pd.concat(
        [
            ROWS,
            *(
                ROWS[ROWS["liquidity"] > 4].assign(ticker=lambda frame, copy=copy: frame["ticker"] + copy)
                for copy in "abcdef"
            ),
        ]
    )
    text = repr(trendtui.analyze(rows, **OPTIONS).timeline())
    assert "by quarter, without" in text and "(now 210)" in text
