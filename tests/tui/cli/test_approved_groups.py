"""Saved groups survive options and later periods, and a report's commands reproduce it."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.app_driver import run_test_app

DATES = ("2024-03-31", "2024-06-30", "2024-09-30")
REFIT_NOTICE = "The groups were found afresh, and are not the approved groups."
pytestmark = pytest.mark.usefixtures("stub_classifier")


@pytest.fixture(autouse=True)
def book(working_directory):
    """Three quarters of one continuum, whose segments differ in each fit. q1.csv to q3.csv hold one quarter each."""
    rng = np.random.default_rng(0)
    accounts = pd.Index([f"AC{number:03}" for number in range(90)], name="account")
    values = rng.normal(size=(90, 3)) + rng.normal(0, 0.4, (3, 90, 3)).cumsum(axis=0)
    frames = [
        pd.DataFrame(quarter_values.round(3), accounts, ["fee", "cash", "turnover"]).assign(date=day)
        for day, quarter_values in zip(DATES, values, strict=True)
    ]
    for number, frame in enumerate(frames, start=1):
        frame.to_csv(f"q{number}.csv")
    pd.concat(frames).to_csv("book.csv")
    pd.DataFrame({"outcome": np.resize(["pass", "fail"], 90), "age": rng.random(90)}, accounts).to_csv(
        "info.csv"
    )


@pytest.fixture
def approved(run_cli_json):
    run_cli_json("misfits", "q1.csv", "-k", "3", "--save", "q1.trendtui")
    return run_cli_json("compare", "q1.trendtui", "q2.csv", "--save", "q2.trendtui")


@pytest.mark.parametrize(
    "options",
    ["--seed 1", "-k 3", "-k 2-5", "--transform rank", "--against fee", "--alpha 0.01", "--exclude date"],
)
def test_option_keeps_approved_groups(run_cli_json, approved, options):
    record = run_cli_json("explain", "q2.trendtui", *options.split())
    assert (record["labels"], record["trail"]) == (approved["labels"], approved["trail"])


@pytest.mark.parametrize(
    "options",
    ["--transform zscore", "--method ward", "--exclude fee", "--preset paper", "--solver multiplicative"],
)
def test_fitting_option_needs_refit(run_cli, approved, options):
    status, _, stderr = run_cli("cluster", "q2.trendtui", *options.split())
    assert status == 2 and f"{options.split()[0]} would replace the approved groups. Pass --refit" in stderr


@pytest.mark.parametrize("options", ["--refit", "-k 4", "--transform zscore --refit"])
def test_refit_is_reported_and_reproducible(run_cli_json, approved, options):
    record = run_cli_json("explain", "q2.trendtui", *options.split(), "--save", "new.trendtui")
    assert [entry["step"] for entry in record["trail"]] == ["found", "kept", "refitted"]
    assert REFIT_NOTICE in record["warnings"] and record["labels"] != approved["labels"]
    assert run_cli_json(*shlex.split(record["command"])[1:])["labels"] == record["labels"]
    reopened = run_cli_json("explain", "new.trendtui")
    assert reopened["labels"] == record["labels"] and REFIT_NOTICE not in reopened["warnings"]


def test_seed_keeps_saved_selection():
    study = trendtui.analyze("q1.csv", k=3, use="ward:3")
    study.save("ward.trendtui")
    assert trendtui.load("ward.trendtui", seed=1).fit.method == "ward"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("q2.csv", "q1.csv"),
        ("book.csv", "book.csv --to 2024-06"),
        ("book.csv --to 2024-06", "book.csv --to 2024-03"),
    ],
)
def test_older_later_data_is_refused(run_cli, earlier, later):
    run_cli("cluster", *earlier.split(), "-k", "3", "--save", "saved.trendtui")
    status, _, stderr = run_cli("compare", "saved.trendtui", *later.split())
    assert status == 2 and "is older than the earlier analysis" in stderr


def test_info_and_against_carry_over(run_cli_json):
    run_cli_json(
        "misfits", "q1.csv", "-k", "3", "--info", "info.csv", "--against", "outcome", "--save", "q1.trendtui"
    )
    Path("info.csv").unlink()
    run_cli_json("compare", "q1.trendtui", "q2.csv", "--save", "q2.trendtui")
    record = run_cli_json("compare", "q2.trendtui", "q3.csv")
    assert {rate["value"] for rate in record["rates"]} <= {"pass", "fail"} and record["rates"]
    assert record["warnings"] == [
        "These columns keep their values from q2.csv, unless --info gives newer ones: outcome, age."
    ]


def test_missing_against_column_is_reported(run_cli_json):
    pd.read_csv("q1.csv").merge(pd.read_csv("info.csv")[["account", "outcome"]]).to_csv(
        "rated.csv", index=False
    )
    run_cli_json("misfits", "rated.csv", "-k", "3", "--against", "outcome", "--save", "q1.trendtui")
    [warning] = run_cli_json("compare", "q1.trendtui", "q2.csv")["warnings"]
    assert "crossed with outcome, which the later data does not give" in warning


def test_misfits_gives_no_all_clear(run_cli):
    text = " ".join(run_cli("misfits", "q1.csv", "-k", "3")[1].split())
    assert "No statistical outlier among the 90 items." in text and "may need a review too" in text


def split_report(path):
    """Return a report's text before its commands, and the commands."""
    text, commands = re.fullmatch(r"(.*)<pre>(.*?)</pre>.*", Path(path).read_text("utf-8"), re.S).groups()
    return text, html.unescape(commands).splitlines()


async def test_report_commands_repeat_every_period(run_cli):
    async with run_test_app("book.csv", to=DATES[0], k=3) as driver:
        # After the first round, `c` shows the adopted comparison, and a second `c` opens the form.
        for keys, day in (("c", DATES[1]), ("cc", DATES[2])):
            await driver.wait_until_idle()
            await driver.type_text(f"{keys}\t{day}\r")
            await driver.wait_for_text(f"to {day}.", "C carry on")
            await driver.type_text("C")
            await driver.wait_until(lambda day=day: str(driver.session.analysis.as_of) == day)
        await driver.wait_until_idle()
        await driver.type_text("r\r")
        await driver.wait_for_text("Wrote")
    expected_text, commands = split_report(f"book-{DATES[2]}-report.html")
    assert [run_cli(*shlex.split(command)[1:])[0] for command in commands] == [0, 0, 0]
    assert split_report("report.html")[0] == expected_text


def test_report_on_unsaved_lineage_requests_an_archive():
    trendtui.analyze("q2.csv").compare(trendtui.analyze("q1.csv", k=3)).study.report("r.html", brief=True)
    comment, command = split_report("r.html")[1]
    assert "First save the analysis" in comment and command.startswith("trendtui report analysis.trendtui")
