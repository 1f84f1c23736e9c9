"""Generates the names, descriptions and decision rules of clusters, and the display names of features."""

from .cluster_names import (
    UNASSIGNED_NAME,
    apply_requested_names,
    bind_names_to_members,
    filter_applicable_names,
    format_cluster_title,
    get_cluster_description,
    get_cluster_id,
    get_cluster_name,
    get_custom_names,
    list_cluster_labels,
    rename_cluster,
)
from .decision_rules import DecisionRule, ThresholdCondition, format_decision_rule, get_decision_rules
from .effect_formatting import build_explanation_frame, format_effect_title, substitute_display_names
from .feature_formatting import format_feature_phrase, format_feature_value, get_feature_display_name
from .glossary import attach_glossary
