"""Tests of the grid's columns, and of the statistics on an item's page."""

import numpy as np
import pandas as pd
import pytest

from trendtui.engine.clustering import find_stock_and_fund_peers
from trendtui.engine.config import AnalysisConfig, ClusteringKey, DataSource, apply_options
from trendtui.engine.decomposition import Decomposition
from trendtui.engine.explanation import DataColumn, is_incidental_feature, locate_item_values
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.reporting.item_grid import ItemGrid
from trendtui.engine.reporting.terminal.page_layout import PageLines, Viewport


def open_data(path, **options):
    return open_analysis(apply_options(AnalysisConfig(DataSource((path,))), options))


@pytest.mark.parametrize("values", [np.array([2, np.nan, 3, 1]), pd.Index(["b", "", "C", "A"], dtype="str")])
def test_missing_values_sort_last(values):
    column = DataColumn("x", values)
    assert column.get_sort_order(is_descending=False).tolist() == [3, 0, 2, 1]
    assert column.get_sort_order(is_descending=True).tolist() == [2, 0, 3, 1]


@pytest.mark.parametrize("width", [44, 76])
def test_cursor_column_is_visible_beside_id(ratios_path, width):
    grid = ItemGrid(open_data(ratios_path), ClusteringKey("kmeans", 3))
    for index in range(grid.first_data_index, len(grid.columns)):
        table, _ = grid.build_table([6], width, index)
        header, row = PageLines([table], Viewport(width)).to_list()
        assert grid.column_names[index][-3:] in header.plain and row.plain.startswith("F006")
        assert header.cell_len == row.cell_len <= width


def test_value_positions_match_pandas(ratios_path):
    features, labels = open_data(ratios_path).preprocessed.features, np.arange(150) % 3
    fit = Decomposition("kmeans", 3, np.eye(3)[labels], np.zeros((3, 5)), labels, 0.0, np.zeros(1), True)
    positions = {position.feature: position for position in locate_item_values(features, fit, 7)}
    values, number, level = pd.read_csv(ratios_path)["=1+1"], positions["=1+1"], positions["desk"]
    assert (number.value, number.in_cluster.median, number.in_all.median) == pytest.approx(
        (values[7], values[labels == 1].median(), values.median())
    )
    assert (number.in_cluster.counts.sum(), number.in_all.counts.sum()) == (50, 150)
    assert level.value == "south" and level.in_cluster.get_bin_fraction(level.bin_index) == 1


def test_funds_are_listed_apart_from_stocks(prices_path):
    preprocessed, r_squared = open_data(prices_path).preprocessed, np.zeros(60)
    stocks, funds = find_stock_and_fund_peers(preprocessed, 0, r_squared)
    assert not len(funds.indices)
    r_squared[stocks.indices[0]] = 0.95
    other_stocks, funds = find_stock_and_fund_peers(preprocessed, 0, r_squared)
    assert funds.indices.tolist() == stocks.indices[:1].tolist()
    assert other_stocks.indices[:4].tolist() == stocks.indices[1:].tolist()


def test_founding_year_and_exchange_are_incidental(prices_path):
    preprocessed = open_data(prices_path).preprocessed
    names = ["Year Founded", "exchange", "IPOyear", "sector", "exchange_rate", "foundry revenue"]
    assert [name for name in names if is_incidental_feature(preprocessed, name)] == names[:3]
