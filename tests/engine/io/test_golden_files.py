"""Synthetic files in brokers' and vendors' formats, each with its expected result in cases.json."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from trendtui.tui.cli.main import main

CASES_DIRECTORY = Path(__file__).parents[2] / "data" / "cases"
CASES = {
    case["name"]: case for case in json.loads((CASES_DIRECTORY / "cases.json").read_text(encoding="utf-8"))
}


@pytest.mark.parametrize("name", CASES)
def test_golden_case_matches_expected_result(name, tmp_path, monkeypatch, capsys):
    expected, output_path = CASES[name]["expect"], tmp_path / "read.csv"
    monkeypatch.chdir(CASES_DIRECTORY)
    exit_code = main(
        [
            *(
                str(output_path) if argument == output_path.name else argument
                for argument in CASES[name]["args"]
            ),
            "--json",
        ]
    )
    stdout, stderr = capsys.readouterr()
    if exit_code or "refuses" in expected:
        assert exit_code == 2 and re.search(
            expected.get("refuses") or expected.get("or_refuses", "^$"), stderr
        ), stderr
        return
    result = json.loads(stdout)
    if "warns" in expected:
        assert re.search(expected["warns"], " ".join(result["warnings"]))
    if "weights" in expected:
        assert {row["item"]: row["weight"] for row in result["holdings"]} == pytest.approx(
            expected["weights"], abs=1e-3
        )
    if "unmatched_weight" in expected:
        assert result["unmatched_weight"] == pytest.approx(expected["unmatched_weight"], abs=1e-3)
    if "annual_return" in expected:
        expected_return = expected["annual_return"]
        tolerance = 0.005 * (1 + abs(expected_return))
        assert result["before"]["annual_return"] == pytest.approx(expected_return, abs=tolerance)
    if "kind" in expected:
        assert result["kind"] == expected["kind"]
    if "items" in expected:
        assert len(result["items"]) == expected["items"]
    if "rows" in expected:
        assert len(pd.read_csv(output_path)) == expected["rows"]
    if "equals" in expected:
        actual_frame, expected_frame = (
            pd.read_csv(path, index_col=0) for path in (output_path, expected["equals"])
        )
        pd.testing.assert_frame_equal(actual_frame, expected_frame, check_names=False, rtol=1e-4)
