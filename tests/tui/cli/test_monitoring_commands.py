"""Tests of the `assign`, `compare` and `misfits` commands, through the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

KMEANS_ARGS = ("--method", "kmeans")


@pytest.fixture
def saved_labels_by_item(run_cli_json, ratios_path):
    record = run_cli_json("cluster", ratios_path, "-k", "3", *KMEANS_ARGS, "--save", "q1.trendtui")
    return dict(zip(record["items"], record["suggested"]["labels"], strict=True))


def test_assign_predicts_and_exports_every_row(run_cli, run_cli_json, saved_labels_by_item):
    frame = pd.read_csv("ratios.csv", index_col=0)
    frame.iloc[[9]].to_csv("one.csv")
    record = run_cli_json("assign", "q1.trendtui", "one.csv")
    assert (record["items"], record["labels"]) == (["F009"], [saved_labels_by_item["F009"]])
    assert record["confidence"][0] > 0.9 and record["reasons"][0][0].keys() == {"feature", "value", "typical"}

    frame.iloc[8, 1] = 2312
    frame.to_csv("many.csv")
    status, stdout, _ = run_cli("assign", "q1.trendtui", "many.csv", "--out", "assignments.csv")
    assert status == 0 and "with a wild value: 1" in stdout and "2,312" in stdout and "more, which" in stdout
    assignments = pd.read_csv("assignments.csv", index_col=0)
    assert len(assignments) == 150 and assignments.index[assignments["wild"]].tolist() == ["F008"]


def test_assign_accepts_empty_column_or_single_stock(run_cli_json, saved_labels_by_item, prices_path):
    pd.read_csv("ratios.csv")[5:9].assign(**{"margin [/yr]": None}).to_csv("few.csv", index=False)
    assert len(run_cli_json("assign", "q1.trendtui", "few.csv")["labels"]) == 4
    labels = run_cli_json("cluster", prices_path, *KMEANS_ARGS, "-k", "4", "--save", "june.trendtui")[
        "labels"
    ]
    pd.read_csv(prices_path).iloc[:, :2].to_csv("one.csv", index=False)
    assert run_cli_json("assign", "june.trendtui", "one.csv")["labels"] == labels[:1]


def test_assign_error_names_missing_column(run_cli, saved_labels_by_item):
    pd.read_csv("ratios.csv").drop(columns="margin [/yr]").to_csv("new.csv", index=False)
    status, _, stderr = run_cli("assign", "q1.trendtui", "new.csv")
    assert status and "lacks 1 column" in stderr and "margin [/yr]" in stderr


def test_misfits_ranks_all_items_by_descending_score(run_cli, run_cli_json, ratios_path):
    frame = pd.read_csv(ratios_path, index_col=0)
    frame.iloc[8, 1] = 2312
    frame.to_csv("extreme_values.csv")
    misfits = run_cli_json("misfits", "extreme_values.csv", "--labels", "desk")["misfits"]
    assert len(misfits) == 150 and [misfit["score"] for misfit in misfits] == sorted(
        (misfit["score"] for misfit in misfits), reverse=True
    )
    (value,) = run_cli_json("misfits", "extreme_values.csv", "--labels", "desk")["values_to_check"]
    assert (value["item"], value["value"]) == ("F008", 2312)
    stdout = run_cli(
        "misfits",
        "extreme_values.csv",
        "--labels",
        "desk",
        "--table",
        "values-to-check",
        "--out",
        "check.csv",
    )[1]
    assert "F008" in stdout.partition("\nValues to check\n")[2] and len(pd.read_csv("check.csv")) == 1


def test_misfits_reports_item_unassigned_by_extreme_values(run_cli, ratios_path):
    frame = pd.read_csv(ratios_path, index_col=0)
    assert "In no group only" not in run_cli("misfits", ratios_path)[1]
    frame.iloc[8, :2] = [-1504, 2312]
    frame.to_csv("extreme_values.csv")
    assert "In no group only because of these: F008." in " ".join(
        run_cli("misfits", "extreme_values.csv")[1].split()
    )


def test_compare_preserves_labels_and_names_after_cluster_exits(run_cli, run_cli_json, ratios_path):
    run_cli_json(
        "cluster",
        ratios_path,
        *KMEANS_ARGS,
        "-k",
        "3",
        "--names",
        "A=Ash,B=Birch,C=Cedar",
        "--save",
        "q1.trendtui",
    )
    unchanged_record = run_cli_json("compare", "q1.trendtui", ratios_path)
    assert (unchanged_record["moved"], unchanged_record["entered"], unchanged_record["left"]) == ([], [], [])
    labels, frame = np.array(unchanged_record["labels"]), pd.read_csv(ratios_path, index_col=0)
    frame[labels != 0].to_csv("q2.csv")
    run_cli_json("cluster", "q2.csv", *KMEANS_ARGS, "-k", "2", "--save", "refit.trendtui")
    record = run_cli_json("compare", "q1.trendtui", "refit.trendtui", "--save", "q2.trendtui")
    assert len(record["left"]) == np.sum(labels == 0)
    assert np.mean(record["labels"] == labels[labels != 0]) > 0.95
    groups = run_cli_json("cluster", "q2.trendtui")["groups"]
    assert [(group["label"], group["name"]) for group in groups] == [(1, "Birch"), (2, "Cedar")]
    for command in (
        ["misfits", "q2.trendtui"],
        ["assign", "q2.trendtui", ratios_path],
        ["cluster", "q2.trendtui"],
    ):
        status, stdout, _ = run_cli(*command)
        assert status == 0 and "Empty" not in stdout


def test_compare_flags_move_caused_only_by_extreme_values(run_cli, saved_labels_by_item):
    frame = pd.read_csv("ratios.csv", index_col=0)
    frame.iloc[8, :2] = [-1504, 2312]
    frame.iloc[9] = frame.iloc[10]
    frame.to_csv("q2.csv")
    stdout = " ".join(run_cli("compare", "q1.trendtui", "q2.csv")[1].split())
    moves = {entry[:4]: entry for entry in stdout.split("• ") if ", from " in entry}
    assert "may be an error" in moves["F008"] and "may be an error" not in moves["F009"]


def test_compare_counts_moves_to_unassigned_separately(run_cli, run_cli_json, working_directory):
    run_cli("cluster", "accounts", "--save", "q1.trendtui")
    moved = run_cli_json("compare", "q1.trendtui", "accounts-next")["moved"]
    unassigned_count = sum(move["to"] < 0 for move in moved)
    stdout = " ".join(run_cli("compare", "q1.trendtui", "accounts-next")[1].split())
    assert f"In no group now: {unassigned_count} of those {len(moved)}." in stdout


def test_compare_prints_date_range(run_cli, ratios_path):
    frame = pd.read_csv(ratios_path)
    pd.concat([frame.assign(date=day) for day in ("2024-03-31", "2024-06-30")]).to_csv(
        "dated.csv", index=False
    )
    run_cli("cluster", "dated.csv", "--to", "2024-03-31", "--save", "q1.trendtui")
    assert "From 2024-03-31 to 2024-06-30." in run_cli("compare", "q1.trendtui", "dated.csv")[1]
    assert (
        "From 2024-03-31 to 2024-06-30."
        in run_cli("compare", "q1.trendtui", "dated.csv", "--to", "2024-06-30")[1]
    )


def test_compare_reports_stock_move_and_holdings_risk_change(run_cli, run_cli_json, prices_path, market):
    run_cli_json(
        "cluster", prices_path, *KMEANS_ARGS, "-k", "4", "--to", "2024-03-29", "--save", "march.trendtui"
    )
    series, mover = market.dataset.series.copy(), market.dataset.items[0]
    target_stock = market.dataset.items[np.flatnonzero(market.labels != market.labels[0])[-1]]
    is_recent = series.index > "2024-03-29"
    series.loc[is_recent, mover] = (
        series[target_stock][is_recent] * (series[mover] / series[target_stock])[~is_recent].iloc[-1]
    )
    series.round(4).to_csv("december.csv", index_label="date")
    arguments = ("compare", "march.trendtui", "december.csv", "--holdings", "mine.csv")
    record = run_cli_json(*arguments)
    assert [move["item"] for move in record["moved"]] == [mover]
    assert sum(group["after"] for group in record["risk"]["groups"]) == pytest.approx(
        1 - record["risk"]["own_after"]
    )
    stdout = " ".join(run_cli(*arguments, "--out", "changes.csv")[1].split())
    assert "forecast volatility of your holdings" in stdout and f"you hold {mover}" in stdout
    assert Path("changes.csv").read_text().splitlines()[1].startswith(f"{mover},moved,")


def test_against_reports_and_exports_all_disagreements(run_cli, run_cli_json, saved_labels_by_item):
    frame = pd.read_csv("ratios.csv", index_col=0)
    desks = (frame.index.map(saved_labels_by_item) + (np.arange(len(frame)) % 5 == 0)) % 3
    frame.assign(desk=[f"desk {desk}" for desk in desks]).to_csv("desks.csv")
    assert (
        len(run_cli_json("compare", "q1.trendtui", "desks.csv", "--against", "desk")["disagreements"]) == 30
    )
    export_args = ("--table", "disagreements", "--out", "disagreements.csv")
    _, stdout, _ = run_cli("misfits", "desks.csv", "-k", "3", *KMEANS_ARGS, "--against", "desk", *export_args)
    assert (
        "Items whose desk is more usual in another group: 30 of the 150" in stdout
        and len(pd.read_csv("disagreements.csv")) == 30
    )


def test_assign_provenance_has_verdict_and_both_datasets(run_cli, run_cli_json, saved_labels_by_item):
    run_cli("assign", "q1.trendtui", "ratios.csv", "--out", "assignments.csv")
    provenance = json.loads(Path("assignments.meta.json").read_text())
    assert provenance["verdict"] == run_cli_json("cluster", "q1.trendtui")["verdict"]
    assert provenance["new_items"] == provenance["data"] == "ratios.csv"


def test_report_succeeds_when_history_too_short_for_misfits(run_cli, prices_path):
    pd.read_csv(prices_path)[:15].to_csv("short.csv", index=False)
    assert run_cli("report", "short.csv", "-k", "2", *KMEANS_ARGS, "--out", "short.html")[0] == 0
    assert "misfits need more than" in Path("short.html").read_text()
