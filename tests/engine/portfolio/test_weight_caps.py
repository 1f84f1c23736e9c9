import pytest

from tests.support.simulated_market import simulate_labeled_market
from trendtui.engine.config import PortfolioConfig
from trendtui.engine.portfolio import qp_solver
from trendtui.engine.portfolio.optimizer import optimize_initial_weights
from trendtui.engine.portfolio.universe import create_universe
from trendtui.engine.preprocessing import build_panel


@pytest.mark.parametrize(
    "config",
    [
        PortfolioConfig(),
        PortfolioConfig().replace_options(max_group=0.26),
        PortfolioConfig().replace_options(goal="diversified"),
    ],
)
def test_tight_cap_matches_full_quadratic_program(config, monkeypatch):
    simulated = simulate_labeled_market(600, 300, cluster_count=4, seed=3)
    universe = create_universe(build_panel(simulated.dataset), simulated.labels)
    config = config.replace_options(max_weight=3 / 600)
    weights = optimize_initial_weights(universe, config)
    monkeypatch.setattr(qp_solver, "BATCH_SIZE", 600)
    assert weights == pytest.approx(optimize_initial_weights(universe, config), abs=2e-4)
    assert weights.sum() == pytest.approx(1) and weights.max() <= 3 / 600 + 1e-9
