"""The compliance review: a stratified sample of items, the decisions on them, and estimates of their frequencies."""

from .decision_log import (
    create_decision,
    get_current_decisions,
    get_review_date,
    has_unsaved_decisions,
    import_decisions,
    inherit_decisions,
    list_decision_names,
    list_earlier_decisions,
    list_item_decisions,
    merge_applicable_decisions,
    merge_decisions,
)
from .estimation import CONFIDENCE_LEVEL, FrequencyEstimate, Stratum
from .review_queue import QueueEntry, ReviewQueue, build_review_queue
