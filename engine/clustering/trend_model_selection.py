"""Selects k, the number of trends (factors that are long-only baskets of stocks), by split-half cross-validation.

The days are split randomly into two halves. Trends are fitted on each half and scored on the other. The same procedure
on circularly shifted residuals, which have no common factors, gives the null baseline.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..decomposition import build_basket_sketch, encode_one_hot, fit_convex_baskets, sample_row_indices
from ..parallel import map_in_threads
from ..preprocessing import normalize_rows
from ..progress import ProgressMonitor
from .cluster_metrics import compute_adjusted_rand_index
from .clustering_results import CrossValidationScore
from .factor_loadings import EPSILON, compute_gain_over_market, regress_on_factors
from .trend_estimation import MIN_CLUSTER_SIZE, MIN_STOCKS_PER_TREND, sample_day_mask
from .trend_model import StandardizedReturns

PROGRESS_STAGE = "Cross-validating k"
MAX_SAMPLED_STOCKS = 600  # a larger universe is sampled
MIN_DAY_COUNT = 8  # with fewer, the halves are too short to fit
MAX_TRIAL_ITERATIONS = 12  # further iterations change the scores less than a different split does
# The numbers of splits of the real and the null data. Below `SMALL_SAMPLE_SIZE` returns, more are needed to average
# out the noise.
SPLIT_COUNTS, SMALL_SAMPLE_SPLIT_COUNTS, SMALL_SAMPLE_SIZE = (2, 1), (6, 3), 150_000

COARSE_K_GRID = (2, 3, 4, 6, 8, 12, 16, 20)  # more than 20 clusters are hard to interpret
INITIAL_K_COUNT = 3  # this many of the largest ks are tried first, which often makes the rest unnecessary
# The ks with this fraction of the best gain are tied, and stability decides among them.
MIN_RELATIVE_GAIN = 0.92
# The ks within this factor of the lowest instability are also tied, and the smallest is selected.
MAX_RELATIVE_INSTABILITY = 1.2
# Above `LARGE_K`, the ks between grid points are distinguishable only if the clusters have `HIGH_STABILITY`.
LARGE_K, HIGH_STABILITY = 12, 0.85

SIGNIFICANT_Z = 4.0  # standard errors by which a score must exceed the null; high, because many ks are tried
MIN_GAIN = 0.005  # in R² over the null data; a smaller gain has no practical value, even if significant


@dataclass(frozen=True, eq=False)
class Trial:
    """The result of cross-validation at one k."""

    score: CrossValidationScore
    half_labels: np.ndarray  # halves × sampled stocks: the labels fitted on each half

    @property
    def k(self) -> int:
        return self.score.k

    @property
    def gain(self) -> float:
        """The out-of-sample R² that the trends add to the market's, minus the same on the null data."""
        return self.score.explained_variance_ratio - self.score.null_explained_variance_ratio

    @property
    def has_all_clusters(self) -> bool:
        """Whether every trend has `MIN_CLUSTER_SIZE` members in at least half of the fits."""
        cluster_counts = np.sum(
            encode_one_hot(self.half_labels, self.k).sum(axis=2) >= MIN_CLUSTER_SIZE, axis=1
        )
        return bool(np.mean(cluster_counts == self.k) >= 0.5)

    @property
    def is_significant(self) -> bool:
        return self.gain > max(SIGNIFICANT_Z * self.score.null_standard_error, MIN_GAIN)


class TrendCrossValidator:
    """Runs and caches one `Trial` per k. Trials ignore the user's seed, so it never changes k."""

    def __init__(self, returns: StandardizedReturns, universe: np.ndarray, monitor: ProgressMonitor) -> None:
        self.stock_indices = universe[
            sample_row_indices(len(universe), MAX_SAMPLED_STOCKS, np.random.default_rng(0))
        ]
        self.rows, self.timing = returns.rows[self.stock_indices], returns.timing
        self.trials: dict[int, Trial] = {}
        self._halves: list[np.ndarray] = []  # two per split: first the real data, and then the null data
        self._monitor = monitor

    def select_k(self, ks: Sequence[int] = ()) -> int:
        """Return the suggested k among `ks` or, by default, among those up to the last of `COARSE_K_GRID`."""
        significant = self._find_significant_trials(ks or self._select_candidate_ks())
        if not significant:
            return ks[0] if ks else COARSE_K_GRID[0]
        return _select_best_trial([trial for trial in significant if trial.has_all_clusters] or significant).k

    def _select_candidate_ks(self) -> list[int]:
        """Return the ks to compare: the coarse grid, searched from the largest k, and then those around its best."""
        max_k = max(len(self.rows) // MIN_STOCKS_PER_TREND, COARSE_K_GRID[0])
        grid = sorted({min(k, max_k) for k in COARSE_K_GRID})
        significant = self._find_significant_trials(grid[-INITIAL_K_COUNT:])
        if len(significant) < INITIAL_K_COUNT or _filter_near_best_trials(significant)[0] is significant[0]:
            significant = self._find_significant_trials(grid)
        best_trial = _select_best_trial(significant) if significant else None
        if not best_trial or (best_trial.k > LARGE_K and best_trial.score.stability < HIGH_STABILITY):
            return sorted(self.trials)
        adjacent_ks = grid[max(grid.index(best_trial.k) - 1, 0) : grid.index(best_trial.k) + 2]
        return sorted({*self.trials, *range(adjacent_ks[0], adjacent_ks[-1])})

    def _find_significant_trials(self, ks: Sequence[int]) -> list[Trial]:
        return [trial for trial in self.ensure_trials(ks) if trial.is_significant]

    @property
    def is_gain_increasing(self) -> bool:
        """Whether the largest k that was tried explains clearly more than any other."""
        explained_variance_gains = [trial.gain for _, trial in sorted(self.trials.items())]
        return (
            len(explained_variance_gains) > 1
            and max(explained_variance_gains[:-1]) < MIN_RELATIVE_GAIN * explained_variance_gains[-1]
        )

    def ensure_trials(self, ks: Sequence[int]) -> list[Trial]:
        """Return the trial of each of the ascending `ks` with enough stocks and days, running any not yet cached."""
        stock_count, day_count = self.rows.shape
        if missing_ks := [
            k for k in ks if k not in self.trials and k <= stock_count and day_count >= MIN_DAY_COUNT
        ]:
            self.trials |= {trial.k: trial for trial in self._run_trials(missing_ks)}
        return [self.trials[k] for k in ks if k in self.trials]

    def _run_trials(self, ks: list[int]) -> list[Trial]:
        split_count, null_split_count = (
            SMALL_SAMPLE_SPLIT_COUNTS if self.rows.size < SMALL_SAMPLE_SIZE else SPLIT_COUNTS
        )
        monitor, stock_count = self._monitor, len(self.rows)
        monitor.report_progress(PROGRESS_STAGE, 0, 2)
        if not self._halves:
            for split_index in range(split_count + null_split_count):
                rng = np.random.default_rng(split_index)
                day_mask = sample_day_mask(self.rows.shape[1], 0.5, rng)
                rows = self.rows if split_index < split_count else _generate_null_returns(self.rows, rng)
                self._halves += [rows.compress(day_mask, axis=1), rows.compress(~day_mask, axis=1)]
        sketches = list(
            map_in_threads(lambda half: build_basket_sketch(half, ks[-1], 0, monitor), self._halves)
        )
        baskets_by_k = fit_convex_baskets(sketches, ks, monitor.create_silent_monitor(), MAX_TRIAL_ITERATIONS)
        monitor.report_progress(PROGRESS_STAGE, 1, 2)

        def evaluate_trial(k_index: int) -> Trial:
            labels = np.empty((len(sketches), stock_count), int)
            explained_variance_gains = np.empty((len(sketches), stock_count))
            for half_index, baskets in enumerate(baskets_by_k[k_index]):
                monitor.check_cancelled()
                # `half_index ^ 1` is the other half of the same split.
                training_rows, test_rows = self._halves[half_index], self._halves[half_index ^ 1]
                loadings = regress_on_factors(training_rows, baskets @ training_rows, baskets.T)
                labels[half_index] = loadings.labels
                explained_variance_gains[half_index] = compute_gain_over_market(
                    test_rows, baskets @ test_rows, baskets.T, loadings.weights
                )
            return _summarize_trial(
                ks[k_index], labels, explained_variance_gains, real_half_count=2 * split_count
            )

        return list(map_in_threads(evaluate_trial, range(len(ks))))


def _filter_near_best_trials(trials: list[Trial]) -> list[Trial]:
    max_gain = max(trial.gain for trial in trials)
    return [trial for trial in trials if trial.gain >= MIN_RELATIVE_GAIN * max_gain]


def _select_best_trial(trials: list[Trial]) -> Trial:
    """Return the smallest k that is nearly the most stable among the trials with nearly the best gain."""
    near_best_trials = _filter_near_best_trials(trials)
    max_instability = MAX_RELATIVE_INSTABILITY * min(1 - trial.score.stability for trial in near_best_trials)
    return next(trial for trial in near_best_trials if 1 - trial.score.stability <= max_instability)


def _summarize_trial(
    k: int, labels: np.ndarray, explained_variance_gains: np.ndarray, real_half_count: int
) -> Trial:
    """Aggregate `labels` and `explained_variance_gains` (both halves × stocks).

    The halves after `real_half_count` are null data.
    """

    def compute_stability(half_labels: np.ndarray) -> float:
        return float(
            np.mean(
                [
                    compute_adjusted_rand_index(*pair)
                    for pair in zip(half_labels[::2], half_labels[1::2], strict=True)
                ]
            )
        )

    null_gains = (
        explained_variance_gains[real_half_count::2] + explained_variance_gains[real_half_count + 1 :: 2]
    ) / 2
    # A spurious correlation raises the gain of both its stocks, so only half of the stocks count as independent.
    null_standard_error = float(
        np.sqrt(null_gains.var(axis=1).mean() / (explained_variance_gains.shape[1] / 2))
    )
    mean_gain, null_mean_gain = (
        float(explained_variance_gains[:real_half_count].mean()),
        float(explained_variance_gains[real_half_count:].mean()),
    )
    score = CrossValidationScore(
        k,
        compute_stability(labels[:real_half_count]),
        compute_stability(labels[real_half_count:]),
        mean_gain,
        null_mean_gain,
        null_standard_error,
    )
    return Trial(score, labels[:real_half_count])


def _generate_null_returns(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return null data: each stock keeps its market component, and its residuals are circularly shifted in time."""
    market = normalize_rows(rows.mean(axis=0, keepdims=True))
    market_component = rows @ market.T * market
    residuals = rows - market_component
    # Each day keeps its dispersion, because the null gain would otherwise be underestimated.
    dispersion = residuals.std(axis=0) + np.float32(EPSILON)
    residuals /= dispersion
    # A circular shift preserves the order of a stock's days, on which the effect of stale prices depends.
    shifts = np.resize(rng.permutation(rows.shape[1]), len(rows))
    for row, shift in zip(residuals, shifts, strict=True):
        row[:] = np.concatenate([row[shift:], row[:shift]])
    return market_component + dispersion * residuals
