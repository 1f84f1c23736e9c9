"""Determines which of an analysis's clusterings is displayed.

It is the analysis's preferred clustering, unless the user has *pinned* one by selecting its k or method, or by
inspecting it. A `step` is 1 for the next k or method, and -1 for the previous one.
"""

from typing import TYPE_CHECKING

from ...engine.config import ClusteringKey

if TYPE_CHECKING:
    from ...engine.analysis import Analysis

INITIAL_K = 5  # displayed if fits are available before model selection has suggested a k


def get_target_key(analysis: "Analysis", pinned_key: ClusteringKey | None) -> ClusteringKey:
    return pinned_key or analysis.preferred_key or ClusteringKey(analysis.methods[0], INITIAL_K)


def get_displayed_key(analysis: "Analysis", pinned_key: ClusteringKey | None) -> ClusteringKey:
    """Return the target key, with its k replaced by the nearest one that is available for its method."""
    target_key = get_target_key(analysis, pinned_key)
    return ClusteringKey(
        target_key.method,
        min(
            analysis.get_k_values(target_key.method),
            key=lambda k: abs(k - target_key.k),
            default=target_key.k,
        ),
    )


def step_method(analysis: "Analysis", pinned_key: ClusteringKey | None, step: int) -> ClusteringKey:
    target_key, methods = get_target_key(analysis, pinned_key), analysis.methods
    return ClusteringKey(methods[(methods.index(target_key.method) + step) % len(methods)], target_key.k)


def step_k(analysis: "Analysis", pinned_key: ClusteringKey | None, step: int) -> ClusteringKey:
    current_key = get_displayed_key(analysis, pinned_key)
    k_values = analysis.get_k_values(current_key.method) or (get_target_key(analysis, pinned_key).k,)
    return ClusteringKey(
        current_key.method, k_values[min(max(k_values.index(current_key.k) + step, 0), len(k_values) - 1)]
    )


def list_adjacent_keys(analysis: "Analysis", pinned_key: ClusteringKey | None) -> list[ClusteringKey]:
    """Return the keys of the clusterings that one step of k or of the method reaches."""
    return [
        get_displayed_key(analysis, step_function(analysis, pinned_key, step))
        for step_function in (step_k, step_method)
        for step in (1, -1)
    ]
