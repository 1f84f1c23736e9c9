"""Tests of a stock's loadings, peers and cluster name on the bundled S&P 500 and Dow samples."""

import json

import numpy as np
import pytest

from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource
from trendtui.engine.labeling import get_cluster_name
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_clustered
from trendtui.engine.reporting import exports, loading_tables
from trendtui.engine.reporting.blocks import collect_table_blocks
from trendtui.engine.reporting.stock_page import build_stock_page
from trendtui.tui.cli.main import main


@pytest.fixture(scope="module")
def sp500():
    return ensure_clustered(open_analysis(AnalysisConfig(DataSource(("sp500",)), ClusteringConfig(ks=(16,)))))


def test_sp500_cluster_names_match_industries(sp500):
    fit, get_index = sp500.selected_fit, sp500.preprocessed.items.index
    names = {
        item: get_cluster_name(sp500, fit, fit.labels[get_index(item)])
        for item in ("TXN", "DUK", "XOM", "MSFT")
    }
    assert (names["TXN"], names["DUK"], names["XOM"]) == ("Semiconductors", "Utilities", "Energy")
    assert names["MSFT"] == "Software"
    assert max(len(get_cluster_name(sp500, fit, label)) for label in range(16)) <= 26


def test_stock_page_shows_loadings_and_correlated_peers(sp500):
    fit, preprocessed = sp500.selected_fit, sp500.preprocessed
    nvda_index = preprocessed.items.index("NVDA")
    assert loading_tables.format_item_loadings(sp500, fit, nvda_index).startswith(
        f"Semiconductors {fit.model_memberships[nvda_index].max():.0%}"
    )
    _, *peers = exports.iter_records(collect_table_blocks(build_stock_page(sp500, fit, nvda_index))[-1])
    peer_indices = [preprocessed.items.index(peer[0]) for peer in peers]
    assert {preprocessed.sectors[index] for index in peer_indices} == {"Information Technology"}
    expected = np.corrcoef(preprocessed.matrix[[nvda_index, *peer_indices]])[0, 1:]
    np.testing.assert_allclose([peer[-1] for peer in peers], expected, atol=1e-6)


def test_cluster_json_contains_baskets_and_loadings(capsys):
    assert main(["cluster", "dow", "-k", "3", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    weights, labels = np.array(document["suggested"]["blends"]), np.array(document["labels"])
    assert np.array_equal(np.where(weights.any(axis=1), weights.argmax(axis=1), -1), labels)
    assert 0 < min(document["suggested"]["explained"]) < max(document["suggested"]["explained"]) < 1
    for cluster in document["groups"]:
        assert sum(constituent["weight"] for constituent in cluster["basket"]) == pytest.approx(1)
