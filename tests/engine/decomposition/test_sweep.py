import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_rand_score

from trendtui.engine import TrendtuiError, factorize
from trendtui.engine.decomposition.multiplicative import MultiplicativeNMF
from trendtui.engine.decomposition.projection import project_onto_trends
from trendtui.engine.decomposition.sketch import split_by_sign
from trendtui.engine.errors import OperationCancelledError
from trendtui.engine.progress import ProgressMonitor

FACTORIZATIONS = ["nmf", "cnmf", "chnmf"]


def simulate_returns(seed=0, item_count=120, day_count=300, cluster_count=4):
    rng = np.random.default_rng(seed)
    true_labels = np.arange(item_count) % cluster_count
    market, trends = rng.normal(size=day_count), rng.normal(size=(cluster_count, day_count))
    return market + trends[true_labels] + rng.normal(size=(item_count, day_count)), true_labels


@st.composite
def generate_edge_case_matrices(draw):
    """Generate matrices that are low-rank or noisy, signed or not, of any scale, with duplicate and zero rows."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    row_count = draw(st.integers(4, 40))
    column_count = draw(st.integers(1, 90))
    rank = draw(st.integers(1, 6))
    matrix = rng.random((row_count, rank)) @ rng.random((rank, column_count))
    matrix += draw(st.sampled_from([0, 0.01, 1])) * rng.random((row_count, column_count))
    if draw(st.booleans()):
        matrix -= matrix.mean()
    if draw(st.booleans()):
        matrix[1], matrix[2] = matrix[0], 0
    return matrix * draw(st.sampled_from([1e-30, 1e-3, 1, 1e30]))


def assert_constraints_hold(fit, matrix):
    assert fit.weights.shape == (len(matrix), fit.k)
    assert fit.weights.min() >= 0
    residual = np.linalg.norm(matrix - fit.weights @ fit.trends)
    assert fit.error == pytest.approx(residual, rel=1e-6, abs=1e-9 * np.linalg.norm(matrix))
    is_assigned = fit.labels >= 0
    assert (fit.labels == fit.weights.argmax(axis=1))[is_assigned].all()
    assert not fit.weights[~is_assigned].any()
    assert (np.diff(fit.history) <= 0).all()
    assert fit.history[-1] == pytest.approx(fit.error, rel=1e-12)
    if fit.method == "nmf" and matrix.min() >= 0:
        assert fit.trends.min() >= 0
    if fit.method in ("cnmf", "chnmf"):
        assert fit.baskets.min() >= 0
        np.testing.assert_allclose(fit.baskets.sum(axis=1), 1)
        np.testing.assert_allclose(fit.baskets @ matrix, fit.trends)
    if fit.method == "chnmf":
        np.testing.assert_allclose(fit.weights.sum(axis=1), 1)


@pytest.mark.parametrize("solver", ["fast", "multiplicative"])
@pytest.mark.parametrize("method", [*FACTORIZATIONS, "kmeans", "ward"])
def test_factorize_recovers_true_clusters_within_constraints(method, solver):
    matrix, true_labels = simulate_returns()
    [fit] = factorize(matrix, method, [4], solver=solver)
    assert adjusted_rand_score(true_labels, fit.labels) == 1
    assert fit.converged and fit.clusters == 4
    assert_constraints_hold(fit, matrix)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", FACTORIZATIONS)
@given(matrix=generate_edge_case_matrices())
def test_constrained_error_is_non_increasing_in_k(method, matrix):
    fits = factorize(matrix, method, range(1, 5))
    for fit in fits:
        assert_constraints_hold(fit, matrix)
    errors = [fit.error for fit in fits]
    if method == "nmf" and matrix.min() < 0:  # NMF minimizes the error of the matrix split by sign
        errors = [np.linalg.norm(split_by_sign(matrix) - fit.weights @ fit.split_trends) for fit in fits]
    assert (np.diff(errors) <= 2e-3 * np.linalg.norm(matrix)).all()


def test_nmf_error_matches_scikit_learn():
    prices = np.exp(0.02 * np.cumsum(simulate_returns()[0], axis=1))
    for fit in factorize(prices, "nmf", [3, 6]):
        assert fit.error <= 1.005 * NMF(fit.k, max_iter=2000, random_state=0).fit(prices).reconstruction_err_


def test_nmf_trends_have_equal_norms():
    [fit] = factorize(simulate_returns()[0], "nmf", [5])
    assert np.ptp(np.linalg.norm(fit.trends, axis=1)) < 1e-9


def test_fast_convex_error_matches_multiplicative_solver():
    matrix, _ = simulate_returns()
    fast, multiplicative = (
        factorize(matrix, "cnmf", [4], solver=solver)[0] for solver in ("fast", "multiplicative")
    )
    assert fast.error <= multiplicative.error * 1.0001


def test_hull_baskets_exclude_interior_items():
    vertices = np.array([[0, 0], [4, 0], [0, 4]])
    interior_points = np.random.default_rng(0).dirichlet([2, 2, 2], 50) @ vertices
    [fit] = factorize(np.vstack([vertices, interior_points]), "chnmf", [3])
    assert not fit.baskets[:, 3:].any()
    assert fit.error < 0.05


def test_dbscan_automatic_radius_leaves_noise_unassigned():
    rng = np.random.default_rng(0)
    true_labels = np.arange(300) % 3
    points = np.vstack([20 * np.eye(3)[true_labels] + rng.normal(size=(300, 3)), [[90, 90, 90]]])
    [fit] = factorize(points, "dbscan")
    assert fit.k == 3 and fit.labels[-1] == -1
    assert adjusted_rand_score(true_labels, fit.labels[:-1]) > 0.9


@pytest.mark.parametrize("method", [*FACTORIZATIONS, "kmeans"])
def test_factorize_is_deterministic_for_fixed_seed(method):
    matrix, _ = simulate_returns()
    first, second = (factorize(matrix, method, [3, 5], seed=7) for _ in range(2))
    assert all(
        np.array_equal(first_fit.weights, second_fit.weights)
        for first_fit, second_fit in zip(first, second, strict=True)
    )


def test_factorize_preserves_k_order_and_input():
    matrix, _ = simulate_returns()
    original = matrix.copy()
    assert [fit.k for fit in factorize(matrix, "nmf", [5, 2, 3])] == [5, 2, 3]
    assert np.array_equal(matrix, original)


def test_iteration_limit_reports_non_convergence(monkeypatch):
    monkeypatch.setattr(MultiplicativeNMF, "max_iterations", 10)
    fits = factorize(simulate_returns()[0], "nmf", [3, 4], solver="multiplicative")
    assert [(fit.converged, fit.iterations) for fit in fits] == [(False, 10)] * 2


def test_cancellation_stops_at_next_iteration():
    reports = []
    monitor = ProgressMonitor(lambda progress: (reports.append(progress), monitor.cancel()))
    with pytest.raises(OperationCancelledError):
        factorize(simulate_returns()[0], "cnmf", [3, 4], monitor=monitor)
    assert [list(progress.curves) for progress in reports] == [["k=3", "k=4"]]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (([[1, np.nan], [2, 3]], "nmf", [1]), "NaN"),
        (([1, 2, 3], "nmf", [1]), "items × observations"),
        (([["a", "b"]], "nmf", [1]), "numbers only"),
        ((np.zeros((4, 4)), "nmf", [1]), "all zeros"),
        ((np.eye(3), "nmf", [4]), r"between 1 and the item count \(3\), got 4"),
        ((np.eye(3), "nmf", [0, 2]), r"between 1 and the item count \(3\), got 0"),
        ((np.eye(3), "nmf", []), "one or more integers"),
        ((np.eye(3), "pca", [2]), "Unknown method 'pca'"),
        ((np.eye(3), "nmf", [2], -1), "seed"),
    ],
)
def test_invalid_input_error_names_cause(arguments, expected_message):
    with pytest.raises(TrendtuiError, match=expected_message):
        factorize(*arguments)


@pytest.mark.parametrize("method", [*FACTORIZATIONS, "kmeans"])
def test_projection_reproduces_fitted_weights(method):
    matrix, _ = simulate_returns()
    [fit] = factorize(matrix, method, [4])
    weights = project_onto_trends(fit, matrix)
    np.testing.assert_allclose(weights, fit.weights, atol=0.05 * fit.weights.max())
    np.testing.assert_allclose(project_onto_trends(fit, matrix[5:7]), weights[5:7], atol=1e-7)
    assert weights.min() >= 0
    if method == "chnmf":
        np.testing.assert_allclose(weights.sum(axis=1), 1)


def test_kmeans_inertia_matches_scikit_learn():
    rng = np.random.default_rng(0)
    points = 1e6 + rng.normal(size=(2_000, 6)) @ rng.normal(size=(6, 6))
    [fit] = factorize(points, "kmeans", [6])
    assert fit.error**2 <= 1.005 * KMeans(6, n_init=10, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("as_text", [False, True])
def test_dataframe_labels_preserved_in_either_orientation(as_text):
    matrix, _ = simulate_returns(item_count=12, day_count=40)
    dates = pd.bdate_range("2024-01-01", periods=40)
    frame = pd.DataFrame(matrix.T, dates.astype(str) if as_text else dates).add_prefix("S")
    [array_fit] = factorize(matrix, "cnmf", [4])
    for oriented in (frame, frame.T):
        [fit] = factorize(oriented, "cnmf", [4])
        assert fit.labels.to_dict() == dict(zip(frame.columns, array_fit.labels, strict=True))
        assert fit.weights.index.equals(frame.columns) and fit.baskets.columns.equals(frame.columns)
        assert fit.trends.columns.equals(frame.index) and fit.clusters == 4


@pytest.mark.parametrize("column_count", [300, 3000])
def test_nmf_reconstructs_exact_low_rank_matrix(column_count):
    rng = np.random.default_rng(0)
    matrix = rng.random((60, 4)) @ rng.random((4, column_count))
    rank_four_fit = factorize(matrix, "nmf", range(3, 9))[1]
    assert np.allclose(rank_four_fit.weights @ rank_four_fit.trends, matrix, atol=0.01)
