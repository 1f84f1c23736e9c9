"""Provides each cluster's id, name and description, which are cached and need no significance tests.

Throughout this package, `fit` is one clustering: its `labels` hold each item's cluster, or -1 if it is unassigned.
"""

import re
from dataclasses import replace

import numpy as np

from ..analysis import Analysis, CustomName
from ..config import USER_LABELS, format_cluster_id
from ..decomposition import Decomposition
from ..diagnostics import format_truncated_list
from ..errors import TrendtuiError
from ..messages import Message
from .descriptions import assign_unique_names, generate_cluster_descriptions
from .name_inheritance import match_names_to_clusters

UNASSIGNED_NAME = "Unassigned"
_MAX_CUSTOM_NAME_LENGTH = 60


def list_cluster_labels(fit: Decomposition) -> list[int]:
    """Return the labels of the non-empty clusters in order, followed by -1 if any item is unassigned."""
    return [*fit.cluster_sizes, -1] if fit.labels.min() < 0 else list(fit.cluster_sizes)


def get_cluster_id(analysis: Analysis, fit: Decomposition, label: int) -> str:
    """Return the cluster's letter, or the user-supplied label if `fit` comes from such labels."""
    is_user_label = fit.method == USER_LABELS and label >= 0
    return analysis.preprocessed.user_clusters[0][label] if is_user_label else format_cluster_id(label)


def get_cluster_name(analysis: Analysis, fit: Decomposition, label: int) -> str:
    """Return the custom name, or the user-supplied label, or else a generated name that fits most members."""
    if label < 0:
        return UNASSIGNED_NAME
    return _resolve_names_and_descriptions(analysis, fit)[0].get(label, f"Empty {format_cluster_id(label)}")


def format_cluster_title(analysis: Analysis, fit: Decomposition, label: int) -> str:
    """Return the id and the name, such as "A Utilities". A user-supplied label has no letter."""
    name = get_cluster_name(analysis, fit, label)
    return name if label < 0 or fit.method == USER_LABELS else f"{format_cluster_id(label)} {name}"


def get_cluster_description(analysis: Analysis, fit: Decomposition, label: int) -> str:
    """Return a sentence on what distinguishes the cluster from the rest, in the data's units."""
    if label < 0:
        return "These fit no group."
    return _resolve_names_and_descriptions(analysis, fit)[1].get(label, "It has no members.")


def get_custom_names(analysis: Analysis, fit: Decomposition) -> dict[int, str]:
    """Return the user's custom names for the clusters of `fit`, by label."""
    user_labels = _get_user_labels(analysis, fit)
    matched_names = match_names_to_clusters(analysis.custom_names, analysis, fit)
    # A custom name from another fit may equal a user-supplied label here; that label's cluster keeps the name.
    return {
        label: custom_name.name
        for label, custom_name in matched_names.items()
        if custom_name.name == user_labels.get(label) or custom_name.name not in user_labels.values()
    }


def filter_applicable_names(analysis: Analysis, fit: Decomposition, names: dict[int, str]) -> dict[int, str]:
    """Return those `names`, by label, that are among the generated candidate names of their clusters."""
    if not names:
        return {}
    results = replace(analysis.results, earlier_names=bind_names_to_members(analysis, fit, names))
    descriptions = generate_cluster_descriptions(replace(analysis, results=results), fit)
    return {
        label: name
        for label, name in names.items()
        if name.casefold() in map(str.casefold, descriptions[label].candidate_names)
    }


def bind_names_to_members(
    analysis: Analysis, fit: Decomposition, names: dict[int, str]
) -> tuple[CustomName, ...]:
    """Pair each name with its cluster's members, so that it can be matched in another fit or period."""
    items = np.array(analysis.preprocessed.items)
    return tuple(
        CustomName(name, tuple(items[fit.labels == label].tolist())) for label, name in names.items()
    )


def rename_cluster(analysis: Analysis, fit: Decomposition, label: int, name: str) -> Analysis:
    """Return `analysis` with `name` bound to the cluster's members. An empty name restores the generated one."""
    return _rename_clusters(analysis, fit, {label: name})


def apply_requested_names(analysis: Analysis, fit: Decomposition) -> Analysis:
    """Return `analysis` with the `--names` option bound to the members of the clusters with those ids in `fit`.

    The option is then cleared from the config, because the ids denote other items in another fit or a later run.
    """
    display_options = analysis.config.display
    if not display_options.names:
        return analysis
    labels_by_id = {get_cluster_id(analysis, fit, label): label for label in fit.cluster_sizes}
    label_lookup = {cluster_id.casefold(): label for cluster_id, label in labels_by_id.items()} | labels_by_id
    names = {}
    for cluster_id, name in display_options.names:
        if (label := label_lookup.get(cluster_id, label_lookup.get(cluster_id.casefold()))) is None:
            raise TrendtuiError(
                Message(
                    "--names has no group {cluster_id} to name. The groups are {valid_ids}.",
                    cluster_id=cluster_id,
                    valid_ids=format_truncated_list([*labels_by_id], 40),
                )
            )
        names[label] = name
    config = replace(analysis.config, display=replace(display_options, names=()))
    return replace(_rename_clusters(analysis, fit, names), config=config)


def _rename_clusters(analysis: Analysis, fit: Decomposition, names: dict[int, str]) -> Analysis:
    """Return `analysis` with several clusters renamed at once, so that two can swap names."""
    names = {label: " ".join(name.split()) for label, name in names.items()}
    _validate_names(analysis, fit, names)
    retained_names = analysis.custom_names
    # Removing a name can expose another one, assigned in a different fit, so repeat until none matches.
    while replaced_names := [
        custom_name
        for label, custom_name in match_names_to_clusters(retained_names, analysis, fit).items()
        if label in names
    ]:
        retained_names = tuple(
            custom_name for custom_name in retained_names if custom_name not in replaced_names
        )
    new_names = bind_names_to_members(analysis, fit, {label: name for label, name in names.items() if name})
    return replace(analysis, custom_names=retained_names + new_names)


def _validate_names(analysis: Analysis, fit: Decomposition, names: dict[int, str]) -> None:
    fixed_names = _get_user_labels(analysis, fit) | get_custom_names(analysis, fit) | names
    for label, name in names.items():
        if label not in fit.cluster_sizes:
            raise TrendtuiError(
                "Cannot name an empty group or the unassigned items. Choose a group with members."
            )
        if len(name) > _MAX_CUSTOM_NAME_LENGTH:
            raise TrendtuiError(
                f"A group's name has at most {_MAX_CUSTOM_NAME_LENGTH} characters. Shorten {name!r}."
            )
        reserved_names = [
            UNASSIGNED_NAME,
            *(other_name for other_label, other_name in fixed_names.items() if other_label != label),
        ]
        if name and name.casefold() in map(str.casefold, reserved_names):
            raise TrendtuiError(f"Another group is already called {name!r}. Choose a different name.")


def _get_user_labels(analysis: Analysis, fit: Decomposition) -> dict[int, str]:
    return dict(enumerate(analysis.preprocessed.user_clusters[0])) if fit.method == USER_LABELS else {}


def _contains_named_tickers(analysis: Analysis, fit: Decomposition, label: int, name: str) -> bool:
    """Return whether `name`, such as "Like HON & ITW", mentions tickers and all of them are in the cluster."""
    items = analysis.preprocessed.items if analysis.preprocessed.panel else ()
    named_indices = [items.index(word) for word in re.split(r"[\s,()]+", name) if word in items]
    return bool(named_indices) and all(fit.labels[named_indices] == label)


def _resolve_names_and_descriptions(
    analysis: Analysis, fit: Decomposition
) -> tuple[dict[int, str], dict[int, str]]:
    """Return the names and the descriptions by label, cached per fit until the glossary or stored names change."""
    return analysis.preprocessed.cache.get_latest(
        (_compute_names_and_descriptions, fit),
        (analysis.glossary, analysis.custom_names, analysis.results.earlier_names),
        lambda: _compute_names_and_descriptions(analysis, fit),
    )


def _compute_names_and_descriptions(
    analysis: Analysis, fit: Decomposition
) -> tuple[dict[int, str], dict[int, str]]:
    """Resolve names by precedence: the user's, then the previous period's if still valid, then generated ones."""
    descriptions = generate_cluster_descriptions(analysis, fit)
    user_names = _get_user_labels(analysis, fit) | get_custom_names(analysis, fit)
    inherited_names = {
        label: earlier.name
        for label, earlier in match_names_to_clusters(analysis.results.earlier_names, analysis, fit).items()
        if (
            earlier.name in descriptions[label].candidate_names
            or _contains_named_tickers(analysis, fit, label, earlier.name)
        )
        and earlier.name not in user_names.values()
    }
    names = assign_unique_names(descriptions, inherited_names | user_names)
    return names, {label: description.text for label, description in descriptions.items()}
