"""The public Python API. It runs the same commands as the app and the command line."""

from .downloads import download
from .study import Study, StudyComparison, StudyReview, analyze, load
from .study_results import (
    StudyAccounts,
    StudyBacktest,
    StudyContingency,
    StudyExplanation,
    StudyHoldingsReview,
    StudyMisfits,
    StudyMovers,
    StudyPortfolio,
    StudyResult,
    StudyTimeline,
)

__all__ = [
    "Study",
    "StudyAccounts",
    "StudyBacktest",
    "StudyComparison",
    "StudyContingency",
    "StudyExplanation",
    "StudyHoldingsReview",
    "StudyMisfits",
    "StudyMovers",
    "StudyPortfolio",
    "StudyResult",
    "StudyReview",
    "StudyTimeline",
    "analyze",
    "download",
    "load",
]
