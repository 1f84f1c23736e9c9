import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.analysis import AnalysisResults
from trendtui.engine.pipeline import stages
from trendtui.tui.cli.main import main

SPECIAL_CHARACTER_NAMES = ["margin [/yr]", "<b>R&D</b>", "=1+1", "\x1b[31mred", "株式会社"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trendtui.engine.reporting.glyphs.locale.getencoding", lambda: "UTF-8")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)
    return tmp_path


@pytest.fixture
def stub_classifier(monkeypatch):
    """Stop each explanation before classifier training, which would dominate the run time of an app test."""
    run_explanation = stages.run_explanation

    def run_explanation_without_training(analysis, fit, monitor):
        first_results = next(run_explanation(replace(analysis, results=AnalysisResults()), fit, monitor))
        explanations = {
            key: replace(explanation, is_pending=False)
            for key, explanation in first_results.explanations.items()
        }
        yield AnalysisResults(explanations=explanations)

    monkeypatch.setattr(stages, "run_explanation", run_explanation_without_training)
    monkeypatch.setattr("trendtui.engine.explanation.torch_import.start_torch_import", lambda: None)


@pytest.fixture(scope="session")
def market():
    return simulate_labeled_market(stock_count=60, day_count=420, cluster_count=4, seed=1)


@pytest.fixture
def prices_path(working_directory, market):
    """Write simulated prices with four true clusters, and `info.csv` and `mine.csv` (holdings) beside them."""
    market.dataset.series.round(4).to_csv(working_directory / "prices.csv", index_label="date")
    market.dataset.text_data.to_csv(working_directory / "info.csv", index_label="ticker")
    tickers = [*market.dataset.items[:4], "NOPE"]
    pd.DataFrame({"ticker": tickers, "value": [400, 300, 100, 100, 100]}).to_csv(
        working_directory / "mine.csv", index=False
    )
    return "prices.csv"


@pytest.fixture
def ratios_path(working_directory):
    """Write features with three true clusters, under names that look like markup, formulas and escape codes."""
    rng = np.random.default_rng(0)
    labels = np.arange(150) % 3
    values = rng.normal(size=(150, 5)) + 5 * np.eye(3, 5)[labels]
    names = [*SPECIAL_CHARACTER_NAMES, *(f"F{number:03}" for number in range(5, 150))]
    frame = pd.DataFrame(values.round(3), pd.Index(names, name="ticker"), SPECIAL_CHARACTER_NAMES)
    frame.assign(desk=np.array(["north", "south", "[/west]"])[labels]).to_csv(
        working_directory / "ratios.csv"
    )
    return "ratios.csv"


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command and returns its exit status, stdout and stderr."""

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def run_cli_json(run_cli):
    def run_json(*arguments):
        status, stdout, stderr = run_cli(*arguments, "--json")
        assert status == 0, stderr
        return json.loads(stdout, parse_constant=pytest.fail)

    return run_json
