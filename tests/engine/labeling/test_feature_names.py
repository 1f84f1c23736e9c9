import pandas as pd
import pytest

from trendtui.engine.config import InMemoryInput
from trendtui.engine.errors import TrendtuiError
from trendtui.engine.labeling.cluster_names import get_cluster_description
from trendtui.engine.labeling.feature_formatting import format_feature_value, get_feature_display_name
from trendtui.engine.labeling.glossary import format_ratio_name, read_glossary


@pytest.mark.parametrize(
    ("column", "values", "value", "expected"),
    [
        ("roe", [0.1, -0.2, 0.3], 23.12, "2,312%"),
        ("net_margin", [0.1, -0.2, 0.3], -0.0391, "-3.9%"),
        ("net_margin", [10.5, -20, 30], 7.4, "7.40"),
        ("debt_to_assets", [0.1, 0.2, 0.3], 0.0999, "10%"),
        ("earnings / share", [0.1, 0.2, 0.3], 0.25, "0.25"),
        ("cash_pct", [1.5, 20, 30], 17.2, "17%"),
        ("fee_pct", [0.1, 0.2, 0.3], 0.25, "0.25"),
        ("assets_usd", [1.5, 2e6, 3e6], -850_000, "-$850,000"),
        ("assets_usd", [1.5, 2e6, 3e6], 2.54e9, "$2.54bn"),
        ("cost_bps", [1.5, 20, 30], 45, "45 bps"),
        ("volatility", [10.5, 20, 30], 20, "20"),
        ("roe", [-1.0, 0, 1], 0.5, "0.50"),
        ("assets_usd", [-1.2247, 0, 1.2247], 0.5, "0.50"),
        ("x", [1.5, 2, 3], float("nan"), "–"),
    ],
)
def test_feature_value_uses_inferred_unit(open_data, column, values, value, expected):
    frame = pd.DataFrame({"firm": list("abc"), column: values, "other": [5.5, 1, 3]})
    assert format_feature_value(open_data(frame), column, value) == expected


def test_price_features_have_display_names_and_units(open_data):
    analysis = open_data("dow")
    assert get_feature_display_name(analysis, "max_drawdown") == "worst fall"
    assert [format_feature_value(analysis, name, 0.61) for name in ("max_drawdown", "beta")] == [
        "61%",
        "0.61",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "column,meaning\nAttr1,net profit\nAttr2,total\nAttr9,unused\n",
        "Attr1,net profit\nAttr2,total\n",
        "source;name;column\nUCI;net profit;attr1\nUCI;total;ATTR2\n",
    ],
)
def test_read_glossary_accepts_several_layouts(tmp_path, text):
    (path := tmp_path / "words.csv").write_text(text)
    assert read_glossary(str(path), ["Attr1", "Attr2", "Attr3"]) == {"Attr1": "net profit", "Attr2": "total"}


def test_data_frame_glossary_deduplicates_display_names():
    frame = pd.DataFrame({"meaning": ["size", "size", "debt"]}, ["a1", "a2", "a3"])
    expected = {"a1": "size (a1)", "a2": "size (a2)", "a3": "debt"}
    assert read_glossary(InMemoryInput("words", frame), list(expected)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("column,meaning\nzz,other\nyy,more\n", "names no column"),
        ("column\nAttr1\nAttr2\n", "only column names"),
    ],
)
def test_glossary_without_usable_entries_raises(tmp_path, text, message):
    (path := tmp_path / "words.csv").write_text(text)
    with pytest.raises(TrendtuiError, match=message):
        read_glossary(str(path), ["Attr1", "Attr2"])


@pytest.mark.parametrize(
    ("numerator", "denominator", "expected"),
    [
        ("rec", "act", "receivables / current assets"),
        ("c('Gross Profit')", "sale", "gross margin"),
        ("mcap+debt-cash", "ebitda", "(market value + debt - cash) / EBITDA"),
        ("long-term debt", "total assets", "long-term debt / total assets"),
        ("-capx", "", "capital spending"),
    ],
)
def test_ratio_formula_expands_to_display_name(numerator, denominator, expected):
    assert format_ratio_name(numerator, denominator) == expected


def test_description_uses_glossary_name_and_unit(open_data, make_decomposition, firms, tmp_path):
    frame, labels = firms
    (path := tmp_path / "words.csv").write_text("column,meaning\nX23,net profit / sales\n")
    analysis = open_data(frame.rename(columns={"net_margin": "X23"}), glossary=str(path))
    description = get_cluster_description(analysis, make_decomposition(labels), 1)
    assert description.startswith("Loss-making: net profit / sales -3.9% against 7.4%")


def test_read_glossary_parses_real_files(real_data_directory):
    ratios = read_glossary(str(real_data_directory / "sp500/ratio_definitions.csv"), ["rect_act", "npm"])
    assert ratios == {"npm": "net margin", "rect_act": "receivables / current assets"}
    polish = read_glossary(str(real_data_directory / "polish/attributes.csv"), ["X27"])
    assert polish == {"X27": "profit on operating activities / financial expenses"}
