"""Pins the JSON keys, CSV columns and DataFrame columns that users' programs read.

`output_schema.json` lists those of the released version. A release may add to them, and never removes or renames one.
"""

import contextlib
import csv
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trendtui
from tests.support.fake_yahoo import install_fake_yahoo
from trendtui.tui.cli.main import main

SCHEMA_PATH = Path(__file__).with_name("output_schema.json")
PRICES = "prices.csv --info info.csv -k 3"
RATIOS = "ratios.csv -k 3"
COMMAND_LINES = {
    "inspect prices": "inspect prices.csv --info info.csv",
    "inspect ratios": "inspect ratios.csv",
    "cluster prices": f"cluster {PRICES} --against sector",
    "cluster ratios": f"cluster {RATIOS} --against desk",
    "explain prices": f"explain {PRICES}",
    "explain ratios": f"explain {RATIOS} --against desk",
    "portfolio new": f"portfolio {PRICES} --capital 100000",
    "portfolio picks": f"portfolio {PRICES} --goal picks",
    "portfolio holdings": f"portfolio {PRICES} --holdings holdings.csv",
    "portfolio accounts": f"portfolio {PRICES} --holdings accounts.csv --by-account",
    "backtest new": f"backtest {PRICES} --train 200 --test 100",
    "backtest holdings": f"backtest {PRICES} --train 200 --test 100 --holdings holdings.csv",
    "misfits prices": f"misfits {PRICES}",
    "misfits ratios": f"misfits {RATIOS} --against desk",
    "assign prices": "assign prices.trendtui prices.csv",
    "assign ratios": "assign ratios.trendtui later.csv",
    "compare prices": "compare early.trendtui prices.csv --info info.csv --holdings holdings.csv",
    "compare ratios": "compare ratios.trendtui later.csv",
    "movers": f"movers {PRICES}",
}
PYTHON_CALLS = {
    "groups": lambda prices, ratios: ratios.groups,
    "members": lambda prices, ratios: prices.members,
    "explain": lambda prices, ratios: ratios.explain(),
    "misfits": lambda prices, ratios: ratios.misfits(),
    "movers": lambda prices, ratios: prices.movers(),
    "assign": lambda prices, ratios: ratios.assign("later.csv"),
    "against": lambda prices, ratios: ratios.against("desk"),
    "portfolio new": lambda prices, ratios: prices.portfolio(capital=100_000),
    "portfolio holdings": lambda prices, ratios: prices.portfolio(holdings="holdings.csv"),
    "portfolio accounts": lambda prices, ratios: prices.portfolio(holdings="accounts.csv", by_account=True),
    "backtest": lambda prices, ratios: prices.backtest(train=200, test=100),
    "compare": lambda prices, ratios: trendtui.analyze("later.csv").compare(ratios),
    "run misfits": lambda prices, ratios: ratios.run("misfits"),
    "run explain": lambda prices, ratios: ratios.run("explain"),
    "run movers": lambda prices, ratios: prices.run("movers"),
}
FRAME_ATTRIBUTES = (
    *(
        "positions",
        "trades",
        "holdings",
        "by_trend",
        "episodes",
        "shocks",
        "accounts",
        "portfolios",
        "groupings",
    ),
    *("moved", "largest_changes", "groups", "rates", "misfits", "values_to_check", "effects", "movers"),
)
# The columns of these tables are cluster ids or cluster names, which come from the data.
TABLES_WITH_DATA_COLUMNS = {"against", "weights", "trends", "blends", "memberships", "accounts"}


def write_prices(rng):
    """Simulate 36 stocks in 3 sectors, with a crash, two near-duplicates and one stock that changes sector."""
    day_count, sectors = 520, np.arange(36) % 3
    market = rng.normal(0.0004, 0.007, (day_count, 1))
    market[150:180] -= 0.012
    factors = rng.normal(0, 0.01, (day_count, 3))
    systematic = factors[:, sectors]
    systematic[day_count // 2 :, 35] = factors[day_count // 2 :, 0]
    returns = market + systematic + rng.normal(0, 0.006, (day_count, 36))
    returns[:, 3] = returns[:, 0] + rng.normal(0, 0.002, day_count)
    tickers = [f"S{chr(65 + index // 26)}{chr(65 + index % 26)}" for index in range(36)]
    dates = pd.bdate_range("2020-01-01", periods=day_count, name="date")
    pd.DataFrame(50 * np.exp(returns.cumsum(axis=0)), dates, tickers).round(3).to_csv("prices.csv")
    sector_names = np.array(["Energy", "Finance", "Health"])[sectors]
    sector_names[4] = "Energy"
    info = {"ticker": tickers, "name": [f"{ticker} Inc" for ticker in tickers], "sector": sector_names}
    pd.DataFrame(info).to_csv("info.csv", index=False)
    positions = pd.DataFrame(
        {
            "Symbol": [*tickers[:5], "NOPE"],
            "Market Value": [40_000, 9_000, 8_000, 30_000, 7_000, 1_000],
            "Cost Basis": [30_000, 9_500, 6_000, 20_000, 7_000, 900],
        }
    )
    positions.to_csv("holdings.csv", index=False)
    positions.assign(Account=["Joint"] * 3 + ["Trust"] * 2 + ["Empty"]).to_csv("accounts.csv", index=False)


def write_ratios(rng):
    """Simulate two periods of 180 accounts in 3 clusters, with moves, a drift and an extreme value."""
    labels = np.arange(180) % 3
    values = rng.normal(size=(180, 4)) + 6 * np.eye(3, 4)[labels] + 10
    index = pd.Index([f"AC{number:03}" for number in range(180)], name="account")
    frame = pd.DataFrame(values.round(3), index, ["fee", "cash", "turnover", "age"])
    frame["desk"] = np.array(["north", "south", "west"])[(labels + (np.arange(180) % 10 == 0)) % 3]
    frame.iloc[5, 3] = 90_000
    frame.iloc[:-2].to_csv("ratios.csv")
    frame.iloc[:, :4] += rng.normal(0, 0.05, (180, 4)).round(3)
    frame.iloc[labels == 1, 3] += 3
    frame.iloc[3, :4] = frame.iloc[4, :4]
    frame.iloc[2:].to_csv("later.csv")


def run_command(command_line):
    """Return the exit status, stdout and stderr of a command."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
    ):
        status = main(shlex.split(command_line))
    return status, stdout.getvalue(), stderr.getvalue()


def iter_key_paths(value, prefix=""):
    """Yield the dotted path of every key in a JSON value. Keys that come from the data are written as `*`."""
    if isinstance(value, list):
        for element in value:
            yield from iter_key_paths(element, prefix)
    elif isinstance(value, dict):
        for key, child in value.items():
            is_data = prefix.startswith("against.") or not re.fullmatch(r"[a-z][a-z0-9_]*", str(key))
            path = prefix + ("*" if is_data else key)
            yield path
            yield from iter_key_paths(child, f"{path}.")


def read_csv_columns(command_line, table_name=None):
    option = f"--table {table_name!r}" if table_name else ""
    status, _, stderr = run_command(f"{command_line} --out out.csv --force {option}")
    assert status == 0, stderr
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        columns = next(csv.reader(file))
    return columns[:1] if table_name in TABLES_WITH_DATA_COLUMNS else columns


def describe_command(command_line, table_names):
    """Return the JSON keys of a command, the columns of its main table, and those of `table_names`."""
    status, stdout, stderr = run_command(f"{command_line} --json")
    assert status == 0, stderr
    schema = {"json": sorted(set(iter_key_paths(json.loads(stdout)))), "csv": read_csv_columns(command_line)}
    if not command_line.startswith("inspect"):
        schema["meta"] = sorted(set(iter_key_paths(json.loads(Path("out.meta.json").read_text()))))
    return schema | {f"table {name}": read_csv_columns(command_line, name) for name in table_names}


def describe_python_result(result):
    """Return the columns of a DataFrame, or those of each DataFrame attribute of a result and its table names."""
    if isinstance(result, pd.DataFrame):
        cells = [cell for cell in result.to_numpy().ravel() if isinstance(cell, list | dict)]
        return {
            "columns": [str(result.index.name), *result.columns],
            "cells": sorted(set(iter_key_paths(cells))),
        }
    schema = {"details": sorted(set(iter_key_paths(result.details))), "tables": list(result.tables)}
    for name in FRAME_ATTRIBUTES:
        if isinstance(frame := getattr(result, name, None), pd.DataFrame):
            schema |= {f"{name} {part}": keys for part, keys in describe_python_result(frame).items()}
    return schema


def assert_extends(actual, expected):
    """Assert that every list in `expected` appears in `actual`, in the same order."""
    retained = {part: [key for key in actual.get(part, ()) if key in keys] for part, keys in expected.items()}
    assert retained == expected


def write_inputs():
    rng = np.random.default_rng(0)
    write_prices(rng)
    write_ratios(rng)
    for command_line in (
        f"cluster {PRICES} --save prices.trendtui",
        f"cluster {PRICES} --to 2020-12 --save early.trendtui",
        f"cluster {RATIOS} --save ratios.trendtui",
    ):
        assert run_command(command_line)[0] == 0


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    with contextlib.chdir(directory := tmp_path_factory.mktemp("contracts")):
        write_inputs()
    return directory


@pytest.fixture
def released_schema(input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)
    return json.loads(SCHEMA_PATH.read_text())


@pytest.mark.parametrize("name", COMMAND_LINES)
def test_command_keeps_released_keys_and_columns(name, released_schema):
    expected = released_schema["commands"][name]
    table_names = [part.removeprefix("table ") for part in expected if part.startswith("table ")]
    assert_extends(describe_command(COMMAND_LINES[name], table_names), expected)


@pytest.mark.parametrize("name", PYTHON_CALLS)
def test_python_result_keeps_released_columns(name, released_schema):
    result = PYTHON_CALLS[name](trendtui.load("prices.trendtui"), trendtui.load("ratios.trendtui"))
    assert_extends(describe_python_result(result), released_schema["python"][name])


def test_report_keeps_released_keys(released_schema):
    stdout = run_command(f"report {RATIOS} --brief --out report.html --force --json")[1]
    assert set(iter_key_paths(json.loads(stdout))) >= set(released_schema["report"])


def test_download_keeps_released_keys(released_schema, monkeypatch, tmp_path_factory):
    install_fake_yahoo(monkeypatch, tmp_path_factory)
    stdout = run_command("download ALDA NOPE --out downloaded.csv --force --json")[1]
    assert set(iter_key_paths(json.loads(stdout))) >= set(released_schema["download"])
