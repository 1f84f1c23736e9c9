"""Reads and writes a saved analysis, or *archive*: one ZIP file with its data, options and results.

Its JSON manifest has the keys that manifest_schema.py declares. The configuration is stored as command-line options.
See docs/saving.md.
"""

from dataclasses import replace
from pathlib import Path

from ..analysis import Analysis, AnalysisResults
from ..config import AUXILIARY_FILE_BY_OPTION, DEFAULT_CONFIG, OPTIONS, DataSource, apply_options
from ..preprocessing import restore_unfiltered_data
from .consistency import find_inconsistencies
from .manifest_schema import from_stored_keys, to_stored_keys
from .migrations import Manifest
from .serialization import CorruptArchiveError, deserialize, serialize
from .stored_config import deserialize_config, serialize_config


def serialize_analysis(analysis: Analysis) -> bytes:
    """Return the bytes of an archive. It embeds the data and the features' display names, so omits their paths."""
    config, settings = analysis.config, analysis.preprocessed.settings
    auxiliary_options = {name: OPTIONS[name].get_value(config) for name in AUXILIARY_FILE_BY_OPTION}
    config = apply_options(
        replace(config, source=DataSource(())), auxiliary_options | {"glossary": None, "decisions": None}
    )
    options = {
        "options": serialize_config(config),  # as the user passed them
        "settings": serialize_config(replace(DEFAULT_CONFIG, settings=settings)),  # with defaults resolved
        "integer_items": config.display.has_integer_items,
    }
    return serialize(options | to_stored_keys(analysis))


def read_archive(path: Path) -> Analysis:
    """Return the analysis saved at `path`. Its `config.source` is empty."""
    analysis = deserialize(path, Analysis, _restore_manifest_config)
    try:
        inconsistency = next(find_inconsistencies(analysis), None)
    except (IndexError, TypeError, ValueError) as error:
        raise CorruptArchiveError(path, error) from error
    if inconsistency:
        raise CorruptArchiveError(path, inconsistency)
    preprocessed = restore_unfiltered_data(analysis.preprocessed, analysis.dataset)
    return replace(analysis, preprocessed=preprocessed, saved_decisions=analysis.decisions)


def _restore_manifest_config(manifest: Manifest) -> Manifest:
    """Return the fields of an `Analysis` from its manifest, with the stored options parsed."""
    stored = dict(manifest)
    config = deserialize_config(stored.pop("options"))
    settings = deserialize_config(stored.pop("settings")).settings
    display = replace(config.display, has_integer_items=bool(stored.pop("integer_items", False)))
    fields = from_stored_keys(stored, Analysis)
    fields["preprocessed"]["settings"] = settings
    return fields | {"config": replace(config, display=display)}


def serialize_results(results: AnalysisResults) -> bytes:
    """Return the bytes of `results` without their data, for the app's disk cache."""
    return serialize(to_stored_keys(results))


def read_results(path: Path) -> AnalysisResults:
    """Return the results in a file that `serialize_results` produced."""
    return deserialize(path, AnalysisResults, lambda manifest: from_stored_keys(manifest, AnalysisResults))
