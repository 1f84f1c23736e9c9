"""The names of the clustering methods, transforms and solvers, as users type and read them."""

from typing import NamedTuple


class MethodSpec(NamedTuple):
    """A clustering method.

    `entry_point` is a function in engine/decomposition, written "module:name" and imported when the method runs.
    For a factorization it returns a `Solver`; otherwise it yields one partition for each k.
    """

    title: str
    entry_point: str
    is_factorization: bool = False
    infers_k: bool = False  # whether it determines k itself, and so returns one partition


METHODS = {
    "nmf": MethodSpec("NMF", "nmf:create_nmf_solver", is_factorization=True),
    "cnmf": MethodSpec("C-NMF", "convex:create_convex_solver", is_factorization=True),
    "chnmf": MethodSpec("CH-NMF", "convex:create_hull_solver", is_factorization=True),
    "kmeans": MethodSpec("k-means", "baselines:fit_kmeans"),
    "ward": MethodSpec("Ward", "baselines:fit_ward"),
    "dbscan": MethodSpec("DBSCAN", "baselines:fit_dbscan", infers_k=True),
}
METHOD_TITLES = {name: method.title for name, method in METHODS.items()}
FACTORIZATIONS = tuple(name for name, method in METHODS.items() if method.is_factorization)
# The method name of the default clustering, which comes from a `TrendModel` or a `CentroidModel`, and not from one of
# `METHODS`. Its value is public, in `--use` and in JSON.
CONSENSUS_METHOD = "consensus"
USER_LABELS = "labels"  # the method name of the clusters that the user supplied
# The methods that determine k, the number of clusters, themselves. The others are fitted at each k of a range.
FIXED_K_METHODS = frozenset({USER_LABELS, *(name for name, method in METHODS.items() if method.infers_k)})
MAX_K = 40
ARCHIVE_SUFFIX = ".trendtui"
# The values of `--transform`, each with its display name.
PRICE_TRANSFORMS = {
    "returns": "standardised returns",
    "neutral": "market-neutral returns",
    "growth": "growth",
    "log": "log price",
}
FEATURE_TRANSFORMS = {"rank": "rank-normal", "winsor": "winsorised z-scores", "zscore": "z-scores"}
SOLVERS = ("fast", "multiplicative")


def format_cluster_id(label: int) -> str:
    """Return the display id of a cluster label: A, B, … Z, AA, AB, …, or a dot for -1 (unassigned)."""
    if label < 0:
        return "·"
    return (format_cluster_id(label // 26 - 1) if label >= 26 else "") + chr(ord("A") + label % 26)
