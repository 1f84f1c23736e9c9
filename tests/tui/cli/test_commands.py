"""Tests of the commands through the command line: their results, files, streams and errors."""

import csv
import io
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.support.pseudo_terminal import TRENDTUI_EXECUTABLE
from trendtui.tui.cli.main import main

PAPER_ERRORS = {
    "nmf": [33.7703, 27.1966, 21.0838, 16.9987, 14.6706, 13.5482],
    "cnmf": [45.7185, 42.4148, 40.2502, 33.5761, 38.6675, 32.1786],
    "chnmf": [47.5844, 43.9824, 38.6585, 56.4050, 32.5755, 46.2535],
}


def test_cluster_recovers_true_labels(run_cli_json, prices_path, market):
    record = run_cli_json("cluster", prices_path)
    assert record["items"] == list(market.dataset.items) and record["verdict"] == "strong"
    assert len(record["fits"]) == 4 * len(range(2, 9))
    assert {"method", "k", "error", "iterations", "converged", "labels"} <= record["fits"][0].keys()
    assert adjusted_rand_score(market.labels, record["suggested"]["labels"]) > 0.95
    assert record == run_cli_json("cluster", prices_path)


def test_labels_are_aligned_across_k_and_methods(run_cli_json, prices_path):
    record = run_cli_json("cluster", prices_path)
    suggested = np.array(record["suggested"]["labels"])
    for fit in record["fits"]:
        if fit["k"] in (3, 4, 5):
            assert np.mean(suggested == fit["labels"]) > (0.9 if fit["k"] == 4 else 0.55)


@pytest.mark.parametrize("transform", ["returns", "neutral", "growth", "log"])
def test_single_k_and_method_produce_single_fit(run_cli_json, prices_path, transform):
    record = run_cli_json("cluster", prices_path, "-k", "4", "--method", "CH-NMF", "--transform", transform)
    assert [(fit["method"], fit["k"]) for fit in record["fits"]] == [("chnmf", 4)]
    assert record["suggested"]["k"] == 4


def test_paper_preset_matches_published_errors(run_cli_json, real_data_directory):
    fits = run_cli_json("cluster", real_data_directory / "paper28" / "prices.csv", "--preset", "paper")[
        "fits"
    ]
    assert len(fits) == 18
    assert all(fit["error"] <= 1.005 * PAPER_ERRORS[fit["method"]][fit["k"] - 3] for fit in fits)


def test_paper_preset_on_features_uses_ward_k5_zscore(run_cli_json, ratios_path):
    record = run_cli_json("cluster", ratios_path, "--preset", "paper")
    assert (record["suggested"]["method"], record["suggested"]["k"], record["settings"]["transform"]) == (
        "ward",
        5,
        "zscore",
    )


def test_explain_with_user_labels(run_cli_json, ratios_path):
    record = run_cli_json("explain", ratios_path, "--labels", "desk", "--exclude", "株式会社")
    assert record["accuracy"] > 0.9
    top_effects = {cluster["name"]: cluster["effects"][0] for cluster in record["clusters"]}
    assert {name: effect["features"] for name, effect in top_effects.items()} == {
        "north": ["margin [/yr]"],
        "south": ["<b>R&D</b>"],
        "[/west]": ["=1+1"],
    }
    assert all(
        effect["significant"] and effect["ci"][0] <= effect["median"] <= effect["ci"][1]
        for effect in top_effects.values()
    )
    tested_features = {
        name for cluster in record["clusters"] for effect in cluster["effects"] for name in effect["features"]
    }
    assert not tested_features & {"desk", "株式会社"}


def test_inspect_exports_parsed_data(run_cli_json, prices_path):
    Path("german.csv").write_text(pd.read_csv(prices_path).to_csv(sep=";", decimal=",", index=False))
    record = run_cli_json("inspect", "german.csv", "--out", "clean.csv")
    assert record["kind"] == "prices" and len(record["items"]) == 60
    pd.testing.assert_frame_equal(pd.read_csv("clean.csv"), pd.read_csv(prices_path))


def test_backtest_portfolio_and_holdings(run_cli_json, prices_path):
    common_args = (prices_path, "--info", "info.csv", "-k", "4")
    groupings = run_cli_json("backtest", *common_args, "--train", "200", "--test", "100")["groupings"]
    assert (
        groupings["trends"]["separation"] > groupings["sectors"]["separation"]
        and "stability" in groupings["ward"]
    )
    positions = run_cli_json("portfolio", *common_args, "--pick", "low-vol", "--per-group", "3")["positions"]
    assert len(positions) == 12 and sum(position["weight"] for position in positions) == pytest.approx(1)
    assert run_cli_json("portfolio", *common_args, "--holdings", "mine.csv")[
        "unmatched_weight"
    ] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("inspect", "Preview"),
        ("cluster", "Verdict: strong"),
        ("explain", "held-out accuracy"),
        ("portfolio", "forecast volatility"),
        ("backtest", "separation"),
        ("movers", "changed group"),
    ],
)
def test_page_goes_to_stdout_and_progress_to_stderr(run_cli, prices_path, command, expected):
    status, stdout, stderr = run_cli(command, prices_path, *(() if command == "inspect" else ("-k", "4")))
    assert status == 0 and expected in stdout
    assert "Preparing" in stderr and "Preparing" not in stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cluster absent.csv", "No such file or directory: absent.csv"),
        ("cluster empty.csv", "is empty"),
        ("cluster noise.csv", "noise.csv"),
        ("cluster broken.trendtui", "damaged"),
        ("cluster ~no-such-user/kept.trendtui", "Cannot read"),
        ("cluster dow -k 29", "k=29 exceeds the item count"),
        ("cluster dow -k 0", "between 1 and"),
        ("cluster dow -k 8-3", "range must be ascending"),
        ("cluster dow --method pca", "the methods are"),
        ("cluster dow --transform rank", "does not suit prices"),
        ("cluster dow --from 01/02/2014", "year first"),
        ("cluster dow --from 2030", "--from"),
        ("cluster dow --exclude NOPE", "Cannot leave out nope"),
        ("cluster dow -k 3 --use nmf:9", "does not have"),
        ("cluster dow --out x.xls", ".csv or .json"),
        ("cluster dow --out nowhere/x.csv", "no folder"),
        ("portfolio ratios.csv", "table of features"),
        ("inspect ratios.csv --out ratios.csv --force", "the data is read from it"),
        ("backtest dow --holdings nosuch.csv", "nosuch.csv"),
        ("cluster dow --holdings ratios.csv", "`cluster` does not use --holdings"),
        ("backtest dow --use nmf:3", "does not use --use"),
        ("inspect dow -k 3", "does not use -k"),
        ("cluster ratios.csv --ticks keep", "--ticks is for a history of prices"),
        ("cluster dow --size-column Value", "give that too"),
        ("cluster dow --ticks mend", "--ticks cannot be 'mend'"),
        ("cluster broken.trendtui ratios.csv", "name it alone"),
        ("assign ratios.csv ratios.csv", "is not a saved analysis"),
        ("download --out absent.csv", "ticker"),
        ("dow", "needs a terminal"),
        ("empty.csv", "is empty"),
    ],
)
def test_invalid_input_exits_2_with_cause(run_cli, ratios_path, arguments, cause):
    Path("empty.csv").touch()
    for name in ("noise.csv", "broken.trendtui"):
        Path(name).write_bytes(np.random.default_rng(0).bytes(500))
    status, stdout, stderr = run_cli(*arguments.split())
    assert (status, stdout) == (2, "") and cause in stderr


def test_out_requires_force_to_overwrite(run_cli, prices_path, working_directory):
    Path("out.csv").write_text("original")
    assert run_cli("cluster", prices_path, "-k", "3", "--out", "out.csv")[0] == 2
    assert Path("out.csv").read_text() == "original"
    status, _, stderr = run_cli("cluster", prices_path, "-k", "3", "--out", "out.csv", "--force")
    assert status == 0 and "Wrote out.csv" in stderr
    assert len(pd.read_csv("out.csv")) == 60 and not list(working_directory.glob(".*"))


def test_out_never_overwrites_file_in_input_directory(run_cli, market):
    Path("dl/old").mkdir(parents=True)
    for name in ("dl/AAA.csv", "dl/old/BBB.csv"):
        market.dataset.series.iloc[:, len(name)].rename("Close").to_csv(name, index_label="Date")
    original_content = Path("dl/old/BBB.csv").read_text()
    status, _, stderr = run_cli("inspect", "dl", "--out", "dl/old/BBB.csv", "--force")
    assert (
        status == 2
        and "the data is read from it" in stderr
        and Path("dl/old/BBB.csv").read_text() == original_content
    )


@pytest.mark.parametrize(
    ("redirection", "status", "expected_text"),
    [
        ("2>&1 | head -1", 0, ""),
        ("> /dev/full", 2, "No space left"),
        (">&-", 2, "stdout is closed"),
        ("2>&- --json | head -c 1", 0, "{"),
    ],
)
def test_files_are_written_when_output_stream_fails(redirection, status, expected_text):
    script = f"set -o pipefail; {TRENDTUI_EXECUTABLE} cluster dow -k 3 --method nmf --out g.csv {redirection}"
    process = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (process.returncode, len(pd.read_csv("g.csv"))) == (status, 28)
    assert expected_text in process.stdout + process.stderr and "Traceback" not in process.stderr


def test_non_utf8_stdout_receives_ascii(ratios_path, monkeypatch):
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["cluster", ratios_path, "-k", "3"]) == 0
    assert "Verdict" in stdout.buffer.getvalue().decode("ascii")


def test_custom_names_persist_across_commands(run_cli, run_cli_json, ratios_path):
    run_cli(
        "cluster",
        ratios_path,
        "-k",
        "3",
        "--names",
        "A=First,c=Third",
        "--save",
        "q1.trendtui",
        "--out",
        "g.csv",
    )
    assert {"First", "Third"} < set(pd.read_csv("g.csv")["group_name"])
    command = json.loads(Path("g.meta.json").read_text())["command"]
    assert "A=First" in command and "C=Third" in command
    for command in (["cluster"], ["misfits"], ["assign", ratios_path], ["compare", ratios_path]):
        groups = run_cli_json(command[0], "q1.trendtui", *command[1:])["groups"]
        assert (groups[0]["name"], groups[2]["name"]) == ("First", "Third")


def test_exported_weights_and_trends_reconstruct_fit(run_cli, run_cli_json, prices_path):
    common_args = ("cluster", prices_path, "-k", "4", "--use", "nmf:4", "--transform", "log")
    error = run_cli_json(*common_args, "--table", "weights", "--out", "w.csv")["fits"][0]["error"]
    run_cli(*common_args, "--table", "trends", "--out", "t.json")
    document = json.loads(Path("t.json").read_text())
    trends = pd.DataFrame(document["rows"]).set_index("date")
    fitted = pd.read_csv("w.csv", index_col=0) @ trends.T
    assert np.linalg.norm(np.log(pd.read_csv(prices_path, index_col=0)).T - fitted) == pytest.approx(error)
    assert {"settings", "seed", "version", "data_sha256"} <= document.keys() & json.loads(
        Path("w.meta.json").read_text()
    ).keys()


def test_names_are_escaped_in_csv_and_terminal(run_cli, ratios_path):
    _, stdout, _ = run_cli("explain", ratios_path, "-k", "3", "--out", "sfit.csv")
    run_cli("inspect", ratios_path, "--out", "read.csv")
    assert "margin [/yr]" in stdout and "\x1b" not in stdout
    for name in ("sfit.csv", "read.csv"):
        cells = {cell for row in csv.reader(Path(name).read_text("utf-8-sig").splitlines()) for cell in row}
        assert {"'=1+1", "<b>R&D</b>", "株式会社"} <= cells and "=1+1" not in cells


def test_names_are_escaped_in_report(run_cli, ratios_path):
    run_cli("report", ratios_path, "--labels", "desk", "--out", "r.html")
    html = Path("r.html").read_text()
    assert "&lt;b&gt;R&amp;D&lt;/b&gt;" in html and "<b>" not in html and "\x1b" not in html


def test_saved_analysis_reproduces_results_and_accepts_options(run_cli_json, prices_path):
    original = run_cli_json("explain", prices_path, "-k", "4", "--save", "kept.trendtui")
    Path(prices_path).unlink()
    reloaded = run_cli_json("explain", "kept.trendtui")
    assert reloaded["clusters"] == original["clusters"] and reloaded["data_sha256"] == original["data_sha256"]
    assert run_cli_json("cluster", "kept.trendtui", "-k", "3")["suggested"]["k"] == 3


def test_version_and_help(run_cli, capsys):
    assert re.fullmatch(r"trendtui \d+\.\d+\.\d+\n", run_cli("--version")[1])
    with pytest.raises(SystemExit):
        run_cli("explain", "--help")
    assert "examples:\n  trendtui explain" in capsys.readouterr().out


def test_cluster_recovers_gaps_that_rank_transform_would_hide(run_cli_json):
    true_labels = np.arange(150) % 3
    pd.DataFrame(
        np.random.default_rng(0).normal(size=(150, 6)) + 10 * np.eye(3, 6)[true_labels],
        columns=list("uvwxyz"),
    ).to_csv("gaps.csv")
    record = run_cli_json("cluster", "gaps.csv")
    assert (
        record["verdict"] == "strong" and adjusted_rand_score(true_labels, record["suggested"]["labels"]) == 1
    )


def test_feature_missing_in_one_cluster_flags_only_indicator(run_cli_json):
    rng, kind = np.random.default_rng(0), np.array(["bank", "retail", "tech"] * 100)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=["pe", "roe", "cash", "inv_turn"]).assign(
        kind=kind
    )
    frame.loc[kind == "bank", "inv_turn"] = np.nan
    frame.to_csv("lacking.csv")
    record = run_cli_json("explain", "lacking.csv", "--labels", "kind")
    significant = [
        effect for cluster in record["clusters"] for effect in cluster["effects"] if effect["significant"]
    ]
    assert {tuple(effect["features"]) for effect in significant} == {("inv_turn (is reported)",)}
