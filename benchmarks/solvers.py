"""Times the factorizations at k = 3 to 8 against other libraries at their defaults, with one start and its setup."""

import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.decomposition import NMF

from trendtui.engine import factorize

from .datasets import load_matrix
from .timing import BenchmarkResult, measure_call

KS = range(3, 9)
TRANSFORMS = ("growth", "returns")
Factors = list[tuple[np.ndarray, np.ndarray]]  # (weights, components) for each of `KS`

_RCPPML_SCRIPT = """
suppressMessages(library(RcppML))
args <- commandArgs(TRUE)
x <- t(matrix(readBin(args[1], "double", file.size(args[1]) / 8), as.integer(args[2])))
run_sweep <- function() lapply(3:8, function(k) nmf(x, k, seed = 1, verbose = FALSE))
times <- c()
while (length(times) < 5 && sum(times) < 3) times <- c(times, system.time(fits <- run_sweep())[["elapsed"]])
writeBin(c(median(times), unlist(lapply(fits, function(m) c(t(m$w), t(m$d * m$h))))), args[1])
"""


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    warnings.simplefilter("ignore")
    for name in ("sp500", "us_large", "paper28"):
        for transform in (*TRANSFORMS, "log") if name == "paper28" else TRANSFORMS:
            target_speedups = (15, 2) if name == "paper28" else (60, 5)
            yield from _compare_nmf(*load_matrix(name, transform, data_directory), *target_speedups)
    for transform in TRANSFORMS:
        yield from _compare_convex_nmf(*load_matrix("sp500", transform, data_directory))
    for transform in TRANSFORMS:
        yield from _compare_convex_hull_nmf(
            *load_matrix("sp500", transform, data_directory), (_fit_archetypes, _fit_pcha)
        )
        # py_pcha is omitted, because it takes minutes on this panel.
        yield from _compare_convex_hull_nmf(
            *load_matrix("us_large", transform, data_directory), (_fit_archetypes,)
        )


def _measure_factorize(values: np.ndarray, method: str, solver: str = "fast") -> tuple[float, list[float]]:
    seconds, fits = measure_call(partial(factorize, values, method, KS, solver=solver), max_repeats=9)
    return seconds, [fit.error for fit in fits]


def _build_result(
    workload: str,
    measurement: tuple[float, list[float]],
    peer: str,
    peer_measurement: tuple[float, list[float]],
    target_speedup: float,
) -> BenchmarkResult:
    """Return the comparison of two measurements, each a time in seconds and the reconstruction error at each k."""
    ratios = np.array(measurement[1]) / peer_measurement[1]
    return BenchmarkResult(
        workload,
        measurement[0],
        peer,
        peer_measurement[0],
        target_speedup,
        f"error {ratios.mean():.4f}×, at worst {ratios.max():.4f}×",
    )


def _compute_reconstruction_errors(values: np.ndarray, factors: Factors) -> list[float]:
    """Return each fit's Frobenius error.

    NMF of signed data is fitted on its positive and negative parts side by side. Those halves of the components are
    subtracted first, as in trendtui.
    """
    column_count = values.shape[1]
    signed_factors = [
        (
            weights,
            trends
            if trends.shape[1] == column_count
            else trends[:, :column_count] - trends[:, column_count:],
        )
        for weights, trends in factors
    ]
    return [float(np.linalg.norm(values - weights @ trends)) for weights, trends in signed_factors]


def _compare_nmf(
    title: str, values: np.ndarray, sklearn_target_speedup: float, rcppml_target_speedup: float
) -> Iterator[BenchmarkResult]:
    nonnegative_values = values if values.min() >= 0 else np.hstack([values.clip(0), (-values).clip(0)])

    def fit_sklearn() -> Factors:
        models = [NMF(k, random_state=0) for k in KS]
        return [(model.fit_transform(nonnegative_values), model.components_) for model in models]

    measurement, (seconds, factors) = _measure_factorize(values, "nmf"), measure_call(fit_sklearn)
    yield _build_result(
        f"NMF, {title}",
        measurement,
        "scikit-learn",
        (seconds, _compute_reconstruction_errors(values, factors)),
        sklearn_target_speedup,
    )
    if rcppml_result := _measure_rcppml(nonnegative_values):
        yield _build_result(
            f"NMF, {title}",
            measurement,
            "RcppML",
            (rcppml_result[0], _compute_reconstruction_errors(values, rcppml_result[1])),
            rcppml_target_speedup,
        )
    else:
        yield BenchmarkResult(
            f"NMF, {title}",
            measurement[0],
            "RcppML",
            np.nan,
            rcppml_target_speedup,
            "skipped: R or RcppML is absent",
        )


def _measure_rcppml(nonnegative_values: np.ndarray) -> tuple[float, Factors] | None:
    """Return RcppML's seconds and factors, or None if it is unavailable. The time excludes R's startup and I/O."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as directory:
        matrix_path = Path(directory) / "matrix"
        nonnegative_values.tofile(matrix_path)
        if subprocess.run(
            ["Rscript", "-e", _RCPPML_SCRIPT, matrix_path, str(nonnegative_values.shape[1])],
            capture_output=True,
        ).returncode:
            return None
        output = np.fromfile(matrix_path)
    row_count, column_count = nonnegative_values.shape
    flat_factors = np.split(
        output[1:], np.cumsum([size for k in KS for size in (row_count * k, k * column_count)])[:-1]
    )
    return float(output[0]), [
        (w.reshape(row_count, -1), h.reshape(-1, column_count))
        for w, h in zip(flat_factors[::2], flat_factors[1::2], strict=True)
    ]


def _compare_convex_nmf(title: str, values: np.ndarray) -> Iterator[BenchmarkResult]:
    yield _build_result(
        f"C-NMF, {title}",
        _measure_factorize(values, "cnmf"),
        "our multiplicative",
        _measure_factorize(values, "cnmf", "multiplicative"),
        20,
    )


def _compare_convex_hull_nmf(
    title: str, values: np.ndarray, peers: Sequence[Callable[[np.ndarray], Factors]]
) -> Iterator[BenchmarkResult]:
    measurement = _measure_factorize(values, "chnmf")
    for peer in peers:
        name = "archetypes" if peer is _fit_archetypes else "py_pcha"
        try:
            seconds, factors = measure_call(partial(peer, values))
        except ImportError:
            yield BenchmarkResult(
                f"CH-NMF, {title}", measurement[0], name, np.nan, 25, "skipped: not installed"
            )
        else:
            yield _build_result(
                f"CH-NMF, {title}",
                measurement,
                name,
                (seconds, _compute_reconstruction_errors(values, factors)),
                25,
            )


def _fit_archetypes(values: np.ndarray) -> Factors:
    with redirect_stdout(None):
        from archetypes import AA

    models = [AA(k, random_state=0) for k in KS]
    return [(model.fit_transform(values), model.archetypes_) for model in models]


def _fit_pcha(values: np.ndarray) -> Factors:
    vars(np)["mat"] = np.asmatrix  # py_pcha predates NumPy 2
    from py_pcha import PCHA

    factors = []
    for k in KS:
        np.random.seed(0)  # noqa: NPY002 - py_pcha initializes from the global generator
        trends, weights, *_ = PCHA(values.T, k)
        factors.append((np.asarray(weights).T, np.asarray(trends).T))
    return factors
