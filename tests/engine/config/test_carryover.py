import pandas as pd
import pytest

from trendtui.engine.config import (
    DEFAULT_CONFIG,
    InMemoryInput,
    apply_options,
    format_options,
    merge_configs,
    select_inherited_options,
    select_remembered_options,
    update_config,
)
from trendtui.engine.storage.stored_config import deserialize_config, serialize_config

SHARED_OPTIONS = {"seed": "5", "goal": "diversified", "cost": "25"}
CLIENT_OPTIONS = {"turnover": "1", "never": "AAA", "only": "BBB,CCC", "max-gains": "500", "currency": "EUR"}
ORDER_OPTIONS = {"deposit": "-59000", "sell": "AAA", "buy": "BBB"}
FIRST_CLIENT = deserialize_config(
    {"holdings": "first.csv", **SHARED_OPTIONS, **CLIENT_OPTIONS, **ORDER_OPTIONS}
)


def merge_options(config, values):
    return merge_configs(config, apply_options(DEFAULT_CONFIG, values))


@pytest.mark.parametrize("change_options", [update_config, merge_options])
@pytest.mark.parametrize(
    ("values", "retained_options"),
    [
        ({"holdings": "second.csv"}, {}),
        ({"holdings": "second.csv", "turnover": "1"}, {}),
        ({"holdings": "first.csv"}, CLIENT_OPTIONS),
        ({"account": "Joint"}, CLIENT_OPTIONS),
        ({"title": "June"}, CLIENT_OPTIONS | ORDER_OPTIONS),
    ],
)
def test_options_are_reset_with_their_subject(change_options, values, retained_options):
    expected = {"holdings": "first.csv", **SHARED_OPTIONS, **retained_options, **values}
    assert format_options(change_options(FIRST_CLIENT, values)) == expected


@pytest.mark.parametrize("change_options", [update_config, merge_options])
def test_limits_without_holdings_apply_to_first_client(change_options):
    defaults = deserialize_config(CLIENT_OPTIONS | ORDER_OPTIONS)
    assert format_options(change_options(defaults, {"holdings": "a.csv"})) == {
        "holdings": "a.csv",
        **CLIENT_OPTIONS,
    }


@pytest.mark.parametrize("select_options", [select_remembered_options, select_inherited_options])
def test_orders_are_neither_remembered_nor_inherited(select_options):
    assert format_options(select_options(FIRST_CLIENT)) == {
        "holdings": "first.csv",
        **SHARED_OPTIONS,
        **CLIENT_OPTIONS,
    }


def test_options_of_dataframe_holdings_are_not_stored():
    config = apply_options(FIRST_CLIENT, {"holdings": InMemoryInput("holdings", pd.DataFrame())})
    assert serialize_config(config) == SHARED_OPTIONS
