"""The keys of a saved analysis's manifest, for each stored type.

A pair is `(stored key, attribute name)`. The stored keys are the file format, so many keep an older spelling. Changing
one needs a new `FORMAT_VERSION` and a step in migrations.py.
"""

from dataclasses import is_dataclass
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from ..analysis import Analysis, AnalysisResults, CustomName, Decision, LineageEntry
from ..clustering import (
    CentroidModel,
    ClusterAssignment,
    CrossValidationScore,
    ModelSelectionResult,
    ValidationResult,
)
from ..dataset import Dataset, Diagnostic
from ..decomposition import Decomposition
from ..explanation import (
    ClusterEffect,
    ClusterExplanation,
    Explanation,
    FeatureProfile,
    InteractionPattern,
    ItemAttributions,
)
from ..io import UserLabels
from ..messages import Message, OptionReference, has_option_reference
from ..preprocessing import Features, FeatureScaler, Jump, Panel, PreprocessedData
from ..schema import KeyMap, declare_keys

STORED_KEYS: dict[type, KeyMap] = {
    Analysis: declare_keys(
        ("table", "dataset"),
        "digest",
        ("prepared", "preprocessed"),
        "results",
        ("given_names", "custom_names"),
        "glossary",
        "decisions",
    ),
    Decision: declare_keys("item", "decision", "note", "date", "recorded_at", "as_of", "data_sha256"),
    Dataset: declare_keys(
        "name",
        "kind",
        "series",
        ("numbers", "numeric_data"),
        ("text", "text_data"),
        "name_column",
        "sector_column",
        ("categories", "categorical_columns"),
        ("notes", "diagnostics"),
        ("adjusted", "is_adjusted"),
        "volume",
        "id_column",
        "descriptive_columns",
        "latest_date",
        "performance_options",
    ),
    Diagnostic: declare_keys(("topic", "category"), ("text", "message"), "details", "option"),
    PreprocessedData: declare_keys(
        ("table", "dataset"),
        "items",
        "matrix",
        "panel",
        ("notes", "diagnostics"),
        ("own", "user_labels"),
        ("scaled", "scaled_features"),
    ),
    Panel: declare_keys(
        "items", "dates", "log_prices", "periods_per_year", ("notes", "diagnostics"), "jumps"
    ),
    Jump: declare_keys("item", "date", ("change", "simple_return"), "kind", ("until", "end_date")),
    UserLabels: declare_keys(("names", "label_by_item"), "column", ("notes", "diagnostics")),
    Features: declare_keys(
        "names", "kinds", "levels", "raw", "scaled", ("owners", "feature_indices"), ("notes", "diagnostics")
    ),
    AnalysisResults: declare_keys(
        "fits",
        ("swept", "is_sweep_complete"),
        ("assessment", "model_selection"),
        "explanations",
        "version",
        ("verdicts", "validations"),
        "models",
        ("trail", "lineage"),
        "earlier_names",
    ),
    Decomposition: declare_keys(
        "method",
        "k",
        "weights",
        "trends",
        "labels",
        "error",
        "history",
        "converged",
        "baskets",
        "split_trends",
        ("blends", "model_memberships"),
        ("explained", "r_squared"),
    ),
    ModelSelectionResult: declare_keys(
        ("consensus", "assignments"),
        "suggested",
        ("evidence", "scores"),
        ("verdict", "validation_level"),
        "reasons",
        "is_continuum",
    ),
    ClusterAssignment: declare_keys("method", "k", "labels", "confidence", ("core", "is_core"), "votes"),
    CrossValidationScore: declare_keys(
        "k",
        "stability",
        ("shuffled_stability", "null_stability"),
        ("fit", "explained_variance_ratio"),
        ("shuffled_fit", "null_explained_variance_ratio"),
        ("chance", "null_standard_error"),
        ("crowding", "boundary_density"),
    ),
    Explanation: declare_keys(
        "clusters",
        "alpha",
        "beta",
        "accuracy",
        ("baseline", "baseline_accuracy"),
        ("layers", "hidden_layer_sizes"),
        ("losses", "loss_history"),
        ("pending", "is_pending"),
        ("evidence", "attributions"),
        ("notes", "diagnostics"),
    ),
    ClusterExplanation: declare_keys(
        "label",
        "size",
        "description",
        "profiles",
        "effects",
        "untested_reason",
        "recall",
        "higher_order_remains",
    ),
    FeatureProfile: declare_keys(
        "feature",
        "kind",
        ("members", "member_value"),
        ("rest", "rest_value"),
        "direction",
        ("gap", "effect_size"),
        "level",
    ),
    ClusterEffect: declare_keys(
        "features", "median", "ci", "p", "published_p", "significant", "profiles", "pattern", "duplicate_of"
    ),
    InteractionPattern: declare_keys("text", ("members", "member_value"), ("rest", "rest_value")),
    ItemAttributions: declare_keys(
        "gains", ("joint_gains", "interaction_gains"), "probability", "runner_up", "runner_up_probability"
    ),
    ValidationResult: declare_keys("level", "reasons", "is_continuum"),
    CentroidModel: declare_keys(
        "scaling",
        ("centres", "centroids"),
        ("offsets", "log_priors"),
        "metric",
        "precision",
        ("farthest", "distance_threshold"),
        ("fewest_known", "min_observed_count"),
    ),
    FeatureScaler: declare_keys(
        "columns", ("values", "knot_values"), ("scores", "knot_scores"), ("rounding", "quantization_variance")
    ),
    LineageEntry: declare_keys(
        "date",
        ("data", "dataset_name"),
        "data_sha256",
        ("step", "origin"),
        "as_of",
        ("fit", "explained_variance_ratio"),
    ),
    CustomName: declare_keys("name", "members"),
}


def to_stored_keys(record: object) -> dict[str, Any]:
    """Return the fields of `record` by their stored keys. Nested records are not converted."""
    return {
        key: _encode_messages(getattr(record, attribute))
        for key, attribute in STORED_KEYS[type(record)].items()
    }


def _encode_messages(value: Any) -> Any:
    """Store a `Message` that refers to options as the list of its parts, in which a reference is ["--flag"]."""
    if isinstance(value, tuple) and value and isinstance(value[0], str):
        return [_encode_messages(element) for element in value]
    return value.parts if isinstance(value, Message) and has_option_reference(value) else value


def _decode_messages(value: Any, annotation: Any) -> Any:
    """Invert `_encode_messages` for a value of type `annotation`."""
    if not isinstance(value, list):
        return value
    if annotation == tuple[str, ...]:
        return [_decode_messages(element, str) for element in value]
    if annotation in (str, str | None):
        return Message.from_parts(part if isinstance(part, str) else OptionReference(*part) for part in value)
    return value


def from_stored_keys(value: Any, annotation: Any) -> Any:
    """Return the decoded JSON `value` of type `annotation` with attribute names in place of stored keys, at any depth.

    Raises:
        ValueError: If `value` has a key that its type does not declare.
    """
    record_type = _find_record_type(annotation)
    if record_type is None or value is None:
        return _decode_messages(value, annotation)
    if get_origin(annotation) is tuple:
        return [from_stored_keys(element, record_type) for element in value]
    if get_origin(annotation) is dict:
        return {key: from_stored_keys(element, record_type) for key, element in value.items()}
    attributes, annotations = STORED_KEYS[record_type], _get_annotations(record_type)
    if unknown_keys := value.keys() - attributes.keys():
        raise ValueError(f"its manifest has the unknown key {min(unknown_keys)!r}")
    return {
        attributes[key]: from_stored_keys(field, annotations[attributes[key]]) for key, field in value.items()
    }


def _find_record_type(annotation: Any) -> Any:
    """Return the dataclass `T` of `T`, `T | None`, `tuple[T, ...]` or `dict[str, T]`, or None for any other type."""
    return next(filter(is_dataclass, (annotation, *get_args(annotation))), None)


_get_annotations = cache(get_type_hints)
