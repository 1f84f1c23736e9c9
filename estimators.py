"""The factorizations and the validated clustering as scikit-learn estimators.

Each row of `X` is an item, such as one stock's time series. A *trend* is a component, a row of `components_`.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .engine.api.rendering import render_error_messages
from .engine.api.study import analyze
from .engine.decomposition import assign_by_max_weight, factorize, orient_items_as_rows, project_onto_trends
from .engine.errors import InvalidOptionError, TrendtuiError

__all__ = ["NMF", "ConvexHullNMF", "ConvexNMF", "Groups"]

Seed = int | np.random.RandomState | None
_PARAMETER_BY_FLAG = {"-k": "n_clusters", "--transform": "scaling", "--seed": "random_state"}


class _Factorization(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A factorization `X ≈ transform(X) @ components_`. `X` is not preprocessed, and may hold negative values.

    After `fit`: `components_` (trends × features), `labels_`, `reconstruction_err_` and `n_iter_`.
    """

    _method: ClassVar[str]

    def __init__(self, n_components: int = 3, *, solver: str = "fast", random_state: Seed = 0) -> None:
        self.n_components = n_components
        self.solver = solver
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = _validate_rows(self, X, reset=True)
        if not isinstance(self.n_components, int | np.integer) or not 1 <= self.n_components <= len(rows):
            raise InvalidOptionError(
                "n_components", self.n_components, f"pass an integer from 1 to n_samples={len(rows)}"
            )
        [self._fit] = factorize(
            rows, self._method, self.n_components, _resolve_seed(self.random_state), solver=self.solver
        )
        self.components_, self.reconstruction_err_ = self._fit.trends, self._fit.error
        self.n_iter_, self._n_features_out = self._fit.iterations, self._fit.k
        self.labels_ = assign_by_max_weight(project_onto_trends(self._fit, rows))
        if self._fit.baskets is not None:
            self.baskets_ = self._fit.baskets
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the weights of each row, as items × trends."""
        return self._compute_weights(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the trend with the largest weight for each row, or -1 if it follows none."""
        return assign_by_max_weight(self._compute_weights(X))

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(X) @ self.components_

    def _compute_weights(self, X: ArrayLike) -> np.ndarray:
        """Return the weights as an array. `transform` cannot be reused, because `set_output` may wrap it."""
        check_is_fitted(self)
        return project_onto_trends(self._fit, _validate_rows(self, X, reset=False))


class NMF(_Factorization):
    """Non-negative weights on trends. Signed data is split into its positive and negative parts."""

    _method = "nmf"


class ConvexNMF(_Factorization):
    """Convex NMF: each trend is a convex combination of the rows, with coefficients `baskets_` (trends × items)."""

    _method = "cnmf"


class ConvexHullNMF(_Factorization):
    """Convex NMF whose trends combine only extreme rows, and in which each row's weights sum to one."""

    _method = "chnmf"


class Groups(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator):
    """The clusters that `trendtui.analyze` selects and validates. Missing values are allowed.

    `n_clusters` is a number, several candidates, or None for automatic selection. With `kind` "prices" or "returns",
    each row is one stock's time series, oldest first. `scaling` is the `transform` keyword of `analyze`.

    After `fit`: `labels_` (-1 is unassigned), `n_clusters_`, `verdict_` (the evidence for the clusters: "strong",
    "weak" or "none"), and `study_`, a `Study` with all other results.
    """

    def __init__(
        self,
        n_clusters: int | Iterable[int] | None = None,
        *,
        kind: str = "features",
        scaling: str | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.kind = kind
        self.scaling = scaling
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        data, items = self._to_frame(X, reset=True)
        options = {"k": self.n_clusters, "transform": self.scaling, "seed": _resolve_seed(self.random_state)}
        try:
            self.study_ = analyze(data, **self._build_read_options(data), **options)
        except InvalidOptionError as error:
            with render_error_messages():
                parameter = _PARAMETER_BY_FLAG.get(error.name, error.name)
                raise InvalidOptionError(parameter, error.value, error.remedy) from None
        self.labels_ = self.study_.labels.reindex(items, fill_value=-1).to_numpy()
        self.n_clusters_, self.verdict_ = self.study_.k, self.study_.verdict
        self._n_features_out = self.study_.blends.shape[1]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's cluster label, with no refit, or -1 if it fits no cluster."""
        check_is_fitted(self)
        data, items = self._to_frame(X, reset=False)
        return (
            self.study_.assign(data, **self._build_read_options(data))["label"]
            .reindex(items, fill_value=-1)
            .to_numpy()
        )

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the membership weights, as rows × clusters. A row sums to 1, or to 0 if it fits no cluster."""
        check_is_fitted(self)
        data, items = self._to_frame(X, reset=False)
        return (
            self.study_.transform(data, **self._build_read_options(data))
            .reindex(items, fill_value=0)
            .to_numpy(float)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _build_read_options(self, data: pd.DataFrame) -> dict[str, Any]:
        """Return the read options that make every column a feature, even one that looks like an id or a code."""
        return {"kind": self.kind, "as_features": list(data) if self.kind == "features" else None}

    def _to_frame(self, X: Any, *, reset: bool) -> tuple[pd.DataFrame, pd.Index]:
        """Return `X` as a DataFrame that `analyze` parses unambiguously, and the item ids of its rows."""
        rows = _validate_rows(
            self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=2 if reset else 1
        )
        has_names = isinstance(X, pd.DataFrame) and X.index.inferred_type == "string" and X.index.is_unique
        prefix = "row" if reset else "new row"
        items = pd.Index(
            X.index if has_names else [f"{prefix} {row}" for row in range(len(rows))], name="item"
        )
        has_dates = isinstance(X, pd.DataFrame) and isinstance(X.columns, pd.DatetimeIndex)
        if self.kind == "features":
            if has_dates:
                raise TrendtuiError('The columns of X are dates. Pass kind="prices" or kind="returns".')
            names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(rows.shape[1])])
            return pd.DataFrame(rows, items, names), items
        # An array has no dates, so its columns are treated as consecutive business days.
        dates = X.columns if has_dates else pd.bdate_range("2000-01-03", periods=rows.shape[1])
        return pd.DataFrame(rows.T, dates, items), items


def _validate_rows(estimator: BaseEstimator, X: ArrayLike, **check_params: Any) -> np.ndarray:
    if isinstance(X, pd.DataFrame) and len(X) and orient_items_as_rows(X) is not X:
        raise TrendtuiError(
            "The rows of X are dates, but an estimator's rows must be items. Pass the transpose, X.T."
        )
    return validate_data(estimator, X, dtype=np.float64, **check_params)


def _resolve_seed(random_state: Seed) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
