"""The sample of account values, from the values to the next quarter's comparison."""

import json

import pytest

import trendtui
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.io.source_loader import load_sample_dataset
from trendtui.samples.account_values import ISSUE_COLUMN, NO_ISSUE, simulate_account_values
from trendtui.tui.cli.main import main

UNDERPERFORMING = "excess_return < -2%"


def test_sample_opens_as_simulated_performance():
    dataset = load_sample_dataset("account-values")
    assert len(dataset.items) == 600 and "excess_return" in dataset.numeric_data
    assert dataset.categorical_columns == ("risk_profile", "mandate", "region")
    assert any("no client is real" in diagnostic.message for diagnostic in dataset.diagnostics)
    assert not [diagnostic for diagnostic in dataset.diagnostics if diagnostic.category == "suspicious"]


def test_sample_rejects_file_options():
    with pytest.raises(TrendtuiError, match="kind does not apply"):
        trendtui.analyze("account-values", kind="features")


@pytest.mark.parametrize("as_of", ["2025-09-30", "2025-12-31"])
def test_default_clustering_separates_planted_issues(as_of):
    labels = trendtui.analyze("account-values", end=as_of, where=UNDERPERFORMING).labels.dropna()
    issues = (
        simulate_account_values().query("date == @as_of").set_index("account")[ISSUE_COLUMN][labels.index]
    )
    predicted = labels.map(issues.groupby(labels, observed=True).agg(lambda values: values.mode()[0]))
    assert issues.nunique() == 6
    for issue in set(issues) - {NO_ISSUE}:
        is_true, is_predicted = issues == issue, predicted == issue
        assert 2 * (is_true & is_predicted).sum() / (is_true.sum() + is_predicted.sum()) > 0.9


def test_saved_analysis_passes_read_options_to_later_values(tmp_path, capsys):
    values_path, saved_path = str(tmp_path / "values.csv"), str(tmp_path / "q3.trendtui")
    simulate_account_values().rename(columns={"net_flow": "xfer"}).to_csv(values_path, index=False)
    options = {"months": 6, "flow_column": "xfer", "where": "excess_return < -1%"}
    trendtui.analyze(values_path, end="2025-09", **options).save(saved_path)
    expected_items = trendtui.analyze(values_path, end="2025-12", **options).labels.index

    later_path = str(tmp_path / "q4.trendtui")
    assert main(["compare", saved_path, values_path, "--to", "2025-12", "--json", "--save", later_path]) == 0
    assert json.loads(capsys.readouterr().out)
    later = trendtui.load(later_path)
    assert later.labels.index.equals(expected_items)
    assert main(["assign", saved_path, values_path]) == 0
