"""An analysis: one dataset under one configuration, with the results computed so far.

An analysis holds several clusterings of its items. Each is a `Decomposition`, called a *fit*, and is identified by its
method and its number of clusters, k. The *suggested* one is the result of model selection. The *sweep* adds one for
every configured method at every k.
"""

import datetime
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from operator import attrgetter

import numpy as np

from .clustering import (
    CentroidModel,
    ClusterAssignment,
    ClusteringResult,
    ModelSelectionResult,
    ValidationResult,
)
from .config import (
    CONSENSUS_METHOD,
    FIXED_K_METHODS,
    MAX_K,
    METHOD_TITLES,
    USER_LABELS,
    AnalysisConfig,
    ClusteringKey,
)
from .dataset import Dataset, Diagnostic
from .decomposition import Decomposition
from .errors import TrendtuiError
from .explanation import Explanation
from .messages import Message
from .preprocessing import Panel, PreprocessedData

VERSION = version("trendtui")


@dataclass(frozen=True)
class CustomName:
    """A cluster's name, stored with the ids of its members because labels change with the data and the options."""

    name: str
    members: tuple[str, ...]


@dataclass(frozen=True)
class Decision:
    """One entry of the decision log: what a reviewer decided about an item in one period."""

    item: str
    decision: str  # free text, such as "escalate"; "" if there is none yet, or if it was withdrawn
    note: str
    date: datetime.date  # when the reviewer decided
    recorded_at: datetime.datetime  # in UTC; it orders the log
    as_of: datetime.date | None  # the date of the data that was reviewed; None for a table without dates
    data_sha256: str  # identifies the period if `as_of` is None

    # The `recorded_at` of an entry that only lists an item for review, so that it never supersedes a decision.
    LISTING_TIME = datetime.datetime.min.replace(tzinfo=datetime.UTC)

    @property
    def is_listing(self) -> bool:
        """Whether this entry only lists the item for review, and holds no decision."""
        return self.recorded_at == self.LISTING_TIME


@dataclass(frozen=True)
class LineageEntry:
    """One step in the provenance of a clustering.

    Each comparison with a later period's data, and each refit of saved clusters, appends an entry.
    """

    # The values of `origin`, which are stored in saved files and shown in JSON.
    FITTED = "found"  # clustered from scratch
    USER_LABELED = "given"  # read from `--labels`
    TRANSFERRED = "kept"  # predicted by the previous period's model
    REFITTED = "refitted"  # clustered again, replacing earlier clusters
    STEPPED = "stepped"  # the app moved the as-of date of the preceding entry

    date: datetime.date | None  # of the analysis; None in saved formats 1 and 2, which did not record it
    dataset_name: str
    data_sha256: str
    origin: str  # how the analysis obtained its clusters: one of the constants above
    as_of: datetime.date | None = None  # the date of the data
    explained_variance_ratio: float | None = None  # set once a later period is compared with this one


@dataclass(frozen=True, eq=False)
class AnalysisResults:
    """The outputs of the pipeline stages. Cluster labels are aligned across all fits."""

    fits: tuple[Decomposition, ...] = ()  # every clustering, in order of completion
    is_sweep_complete: bool = False  # whether `fits` has every method at every k
    model_selection: ModelSelectionResult | None = None
    explanations: dict[str, Explanation] = field(default_factory=dict)  # keyed by `hash_labels`
    version: str = VERSION  # of trendtui, when the results were computed
    # The strength of the evidence for each clustering other than the suggested one, keyed by `hash_labels`.
    validations: dict[str, ValidationResult] = field(default_factory=dict)
    models: dict[str, CentroidModel] = field(default_factory=dict)  # for tables only, keyed by `hash_labels`
    lineage: tuple[LineageEntry, ...] = ()  # oldest first, ending with this analysis
    # The previous period's generated names, which are reused while they still describe their clusters.
    earlier_names: tuple[CustomName, ...] = ()

    @classmethod
    def from_clusterings(
        cls, clusterings: Sequence[ClusteringResult], model_selection: ModelSelectionResult
    ) -> "AnalysisResults":
        """Return results that hold `clusterings`, with their assignments added to `model_selection`."""
        assignments = (*model_selection.assignments, *(clustering.assignment for clustering in clusterings))
        return cls(
            tuple(clustering.fit for clustering in clusterings),
            model_selection=replace(
                model_selection, assignments=tuple(sorted(assignments, key=attrgetter("k")))
            ),
            models={
                hash_labels(clustering.fit.labels): clustering.model
                for clustering in reversed(clusterings)
                if clustering.model
            },
        )

    def __or__(self, other: "AnalysisResults") -> "AnalysisResults":
        """Return these results merged with `other`, which were computed later."""
        return AnalysisResults(
            self.fits + tuple(fit for fit in other.fits if not self.get_fit(fit.clustering_key)),
            self.is_sweep_complete or other.is_sweep_complete,
            other.model_selection or self.model_selection,
            self.explanations | other.explanations,
            self.version,
            self.validations | other.validations,
            other.models | self.models,
            other.lineage or self.lineage,
            other.earlier_names or self.earlier_names,
        )

    def get_fit(self, key: ClusteringKey | None) -> Decomposition | None:
        return next((fit for fit in self.fits if fit.clustering_key == key), None)


@dataclass(frozen=True, eq=False)
class Analysis:
    """An immutable dataset, configuration and results. Each stage returns results to merge into a new copy."""

    config: AnalysisConfig  # as the user passed it; `preprocessed.settings` has the defaults resolved
    dataset: Dataset  # as read
    digest: str  # `hash_dataset(dataset)`
    preprocessed: PreprocessedData
    results: AnalysisResults = field(default_factory=AnalysisResults)
    custom_names: tuple[CustomName, ...] = ()
    glossary: dict[str, str] = field(default_factory=dict)  # the display name of each feature, by column
    decisions: tuple[Decision, ...] = ()  # of this period and others, in order of `recorded_at`
    saved_decisions: tuple[Decision, ...] = ()  # those that were in the saved analysis that this one opened
    decision_diagnostics: tuple[Diagnostic, ...] = ()  # from reading `--decisions`; they are not saved

    def merge_results(self, results: AnalysisResults) -> "Analysis":
        return replace(self, results=self.results | results)

    @property
    def as_of(self) -> datetime.date | None:
        """The last date of a price history, or for a table `--to` or else the date of its latest row."""
        panel = self.preprocessed.panel
        if panel:
            return panel.dates[-1].astype("datetime64[D]").item()
        return self.config.settings.end or self.dataset.latest_date

    def create_lineage_entry(self, origin: str) -> LineageEntry:
        """Return a lineage entry for this analysis, dated today."""
        return LineageEntry(datetime.date.today(), self.dataset.name, self.digest, origin, self.as_of)

    @property
    def method_fits(self) -> list[Decomposition]:
        """The fits of the individual algorithms, such as NMF and k-means, without the default and the user's."""
        return [fit for fit in self.results.fits if fit.method in METHOD_TITLES]

    @property
    def methods(self) -> tuple[str, ...]:
        """The name of every clustering method that this analysis has once its sweep is complete."""
        return (
            *((USER_LABELS,) if self.preprocessed.user_labels else ()),
            *self.preprocessed.settings.methods,
            CONSENSUS_METHOD,
        )

    def get_k_values(self, method: str) -> tuple[int, ...]:
        """Return the values of k at which `method` is available.

        These are the sweep's values and any that model selection or `--use` added, unless `method` has a fixed k.
        """
        settings, fits = self.preprocessed.settings, self.results.fits
        if method in FIXED_K_METHODS or FIXED_K_METHODS.issuperset(settings.methods):
            return tuple(fit.k for fit in fits if fit.method == method)
        requested_key, fitted_ks = (
            self.config.use,
            {fit.k for fit in fits if fit.method not in FIXED_K_METHODS},
        )
        if self.results.model_selection and not (self.preprocessed.panel or self.results.is_sweep_complete):
            fitted_ks |= {score.k for score in self.results.model_selection.scores}
        can_add_k = not (self.config.settings.ks or self.results.is_sweep_complete)
        if requested_key and can_add_k and requested_key.method not in FIXED_K_METHODS:
            fitted_ks.add(min(requested_key.k, len(self.preprocessed.items), MAX_K))
        return tuple(sorted({*settings.ks, *fitted_ks}))

    @property
    def suggested_key(self) -> ClusteringKey | None:
        """The key of the clustering that model selection chose, or None before it has run."""
        model_selection = self.results.model_selection
        return (
            ClusteringKey(model_selection.suggested.method, model_selection.suggested.k)
            if model_selection
            else None
        )

    @property
    def preferred_key(self) -> ClusteringKey | None:
        """The key of the user-supplied clusters if there are any, and otherwise of the suggested clustering."""
        return (
            ClusteringKey(USER_LABELS, len(self.preprocessed.user_clusters[0]))
            if self.preprocessed.user_labels
            else self.suggested_key
        )

    @property
    def selected_fit(self) -> Decomposition:
        """The clustering that `--use` names, or else the preferred one."""
        if fit := self.results.get_fit(self.config.use or self.preferred_key):
            return fit
        available = ", ".join(f"{method}:{k}" for method in self.methods for k in self.get_k_values(method))
        template = "--use names a grouping that this analysis does not have. It has {available}."
        raise TrendtuiError(Message(template, available=available))

    def select_fit(self, fit: Decomposition) -> "Analysis":
        """Return a copy whose `selected_fit` is `fit`."""
        use = None if fit.clustering_key == self.preferred_key else fit.clustering_key
        return replace(self, config=replace(self.config, use=use))

    def get_assignment(self, key: ClusteringKey | None) -> ClusterAssignment | None:
        """Return the items' confidences under the clustering `key`, or None if that clustering has none."""
        if not (model_selection := self.results.model_selection):
            return None
        assignments = (model_selection.suggested, *model_selection.assignments)
        return next(
            (
                assignment
                for assignment in assignments
                if ClusteringKey(assignment.method, assignment.k) == key
            ),
            None,
        )

    def get_validation(self, fit: Decomposition) -> ValidationResult | None:
        """Return the validation of `fit`, or None until `stages.run_validation` has computed it."""
        model_selection = self.results.model_selection
        if model_selection and np.array_equal(fit.labels, model_selection.suggested.labels):
            return ValidationResult(
                model_selection.validation_level, model_selection.reasons, model_selection.is_continuum
            )
        return self.results.validations.get(hash_labels(fit.labels))

    def get_explanation(self, fit: Decomposition) -> Explanation | None:
        """Return the feature significance tests for the clusters of `fit`, or None if they have not run."""
        return self.results.explanations.get(hash_labels(fit.labels))


def require_panel(analysis: Analysis) -> Panel:
    """Return the complete price matrix of `analysis`. Raise `TrendtuiError` if its dataset has no prices."""
    if analysis.preprocessed.panel is None:
        raise TrendtuiError(
            f"{analysis.dataset.name} is a table of features. This needs prices or returns over time."
        )
    return analysis.preprocessed.panel


def hash_labels(labels: np.ndarray) -> str:
    """Return the key under which results for the cluster `labels` are stored, whichever method produced them."""
    return hashlib.sha256(labels.astype("<i8").tobytes()).hexdigest()[:16]


def hash_dataset(dataset: Dataset) -> str:
    """Return the SHA-256 of the dataset's contents, which does not depend on its file format or layout."""
    digest = hashlib.sha256(dataset.kind.encode())
    digest.update(repr([list(dataset.text_data.columns), dataset.text_data.to_numpy().tolist()]).encode())
    for frame in (dataset.numeric_data, dataset.series):
        if frame is not None:
            digest.update(repr([frame.index.astype(str).tolist(), list(frame.columns)]).encode())
            for column in frame.to_numpy(dtype="<f8").T:
                digest.update(np.where(np.isnan(column), np.nan, column).data)  # NaN has many bit patterns
    return digest.hexdigest()
