"""Migrates the manifest of an earlier format to the current one, one version at a time.

Once a format is released, a change to a stored key needs a new `FORMAT_VERSION` and a migration here. Migrations use
the stored keys, which manifest_schema.py maps to attributes: "own" is `user_labels`, for example.
"""

from collections.abc import Callable
from typing import Any

from .stored_config import migrate_format_1_options

FORMAT_VERSION = 4
Manifest = dict[str, Any]


def migrate_manifest(manifest: Manifest) -> Manifest:
    """Return `manifest` in the current format, without its "format" key."""
    for version in range(manifest["format"], FORMAT_VERSION):
        manifest = _MIGRATIONS[version](manifest)
    return {key: value for key, value in manifest.items() if key != "format"}


def _migrate_from_format_1(manifest: Manifest) -> Manifest:
    """Replace the two configurations, which format 1 stored field by field, with command-line options."""
    migrated_manifest = manifest | {"prepared": dict(manifest["prepared"])}
    stored_config, settings = migrated_manifest.pop("request"), migrated_manifest["prepared"].pop("settings")
    return migrated_manifest | {
        "options": migrate_format_1_options(stored_config),
        "settings": migrate_format_1_options({"settings": settings}),
    }


def _migrate_from_format_2(manifest: Manifest) -> Manifest:
    """Add the fields of format 3 that have no usable default: an undated lineage entry, and `is_continuum`."""
    origin = "given" if manifest["prepared"]["own"] else "found"
    entry = {
        "date": None,
        "data": manifest["table"]["name"],
        "data_sha256": manifest["digest"],
        "step": origin,
    }
    results = manifest["results"] | {"trail": [entry]}
    for validation in filter(None, [results["assessment"], *results.get("verdicts", {}).values()]):
        # Format 2 recorded a continuum only in the text of its first reason.
        level, conclusion = (
            validation.get("level", validation.get("verdict")),
            "".join(validation["reasons"][:1]),
        )
        validation["is_continuum"] = level == "none" and "segments" in conclusion
    return manifest | {"results": results}


def _migrate_from_format_3(manifest: Manifest) -> Manifest:
    """Add the empty decision log, and the new fields of both datasets."""

    def add_fields(dataset: Manifest) -> Manifest:
        # Format 3 recorded the header of the id column only in the text of a note.
        id_columns = (
            note["text"].rpartition(" are named by ")[2].removesuffix(".")
            for note in dataset["notes"]
            if note.get("option") == "--id-column" and note["text"].startswith("The items of ")
        )
        return dataset | {
            "id_column": next(id_columns, None),
            "descriptive_columns": [],
            "latest_date": None,
            "performance_options": {},
        }

    preprocessed = manifest["prepared"] | {"table": add_fields(manifest["prepared"]["table"])}
    return manifest | {"table": add_fields(manifest["table"]), "prepared": preprocessed, "decisions": []}


_MIGRATIONS: dict[int, Callable[[Manifest], Manifest]] = {
    1: _migrate_from_format_1,
    2: _migrate_from_format_2,
    3: _migrate_from_format_3,
}
