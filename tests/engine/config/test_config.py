from datetime import date

import numpy as np
import pandas as pd
import pytest

from trendtui.engine import TrendtuiError
from trendtui.engine.config import (
    DEFAULT_CONFIG,
    ClusteringConfig,
    ClusteringKey,
    ConstraintOptions,
    PortfolioConfig,
    ReadOptions,
    apply_options,
    format_options,
)
from trendtui.engine.messages import render_message


def test_choice_is_case_insensitive():
    assert (
        ClusteringConfig(ticks="Repair").is_repair_enabled
        and not ClusteringConfig(ticks=" KEEP ").is_repair_enabled
    )


@pytest.mark.parametrize(
    ("config_type", "field", "value"),
    [
        (ClusteringConfig, "ticks", "mend"),
        (ClusteringConfig, "seed", -1),
        (ClusteringConfig, "seed", True),
        (ClusteringConfig, "alpha", 0),
        (ClusteringConfig, "alpha", float("nan")),
        (ClusteringConfig, "ks", (3, 41)),
        (ClusteringConfig, "ks", 2.5),
        (ClusteringConfig, "start", "01/02/2015"),
        (ConstraintOptions, "max_weight", 5),
        (PortfolioConfig, "cost", "10%"),
        (ReadOptions, "decimal", ";"),
    ],
)
def test_invalid_value_error_names_field(config_type, field, value):
    with pytest.raises(TrendtuiError, match=f"^{field} cannot be"):
        config_type(**{field: value})


def test_invalid_option_error_references_flag():
    with pytest.raises(TrendtuiError, match=r"^--max-weight cannot be '5'") as error_info:
        apply_options(DEFAULT_CONFIG, {"max-weight": "5"})
    assert render_message(error_info.value.message, lambda flag: f"<{flag}>").startswith(
        "<--max-weight> cannot be"
    )


def test_text_and_python_values_parse_equally():
    text_values = {
        "k": "3-5",
        "method": "NMF, C-NMF",
        "to": "2015",
        "max-weight": "7%",
        "use": "nmf:4",
        "names": "A=Chips",
    }
    python_values = {
        **{
            "k": np.arange(3, 6),
            "method": ["nmf", "cnmf"],
            "to": pd.Timestamp("2015-12-31"),
            "max-weight": 0.07,
        },
        **{"use": ("nmf", 4), "names": {"A": "Chips"}},
    }
    config = apply_options(DEFAULT_CONFIG, text_values)
    assert config == apply_options(DEFAULT_CONFIG, python_values)
    assert (config.settings.end, config.use) == (date(2015, 12, 31), ClusteringKey("nmf", 4))


def test_options_round_trip_through_text():
    config = apply_options(
        DEFAULT_CONFIG,
        {
            "exclude": ['Debt, "net"', "b"],
            "names": {"A": "Oil, gas = energy"},
            "beta": "auto",
            "capital": 1234567.89,
        },
    )
    assert apply_options(DEFAULT_CONFIG, format_options(config)) == config and config.settings.beta is None


def test_selection_option_implies_picks_goal():
    assert DEFAULT_CONFIG.portfolio.objective.goal == "min-risk"
    assert apply_options(DEFAULT_CONFIG, {"per-group": "2"}).portfolio.objective.goal == "picks"
