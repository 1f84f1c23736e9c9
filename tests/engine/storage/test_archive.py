import dataclasses
import io
import itertools
import json
import re
import typing
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trendtui
from trendtui.engine import TrendtuiError
from trendtui.engine.analysis import Analysis
from trendtui.engine.config import AnalysisConfig, ClusteringConfig, DataSource, apply_options, format_options
from trendtui.engine.dataset import Diagnostic
from trendtui.engine.messages import Message
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_explained, ensure_k_sweep_fitted
from trendtui.engine.preprocessing import PreprocessedData
from trendtui.engine.storage.archive import read_archive, serialize_analysis
from trendtui.engine.storage.atomic_write import write_atomically
from trendtui.engine.storage.decision_lines import decode_decision_lines
from trendtui.engine.storage.manifest_schema import STORED_KEYS
from trendtui.engine.storage.migrations import FORMAT_VERSION
from trendtui.engine.storage.recent import decode_recent_entries, encode_recent_entries

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "saved"


def open_archive(path):
    return open_analysis(AnalysisConfig(DataSource((str(path),))))


@pytest.fixture(scope="module", params=["dow", "accounts"])
def analysis(request):
    clustered = ensure_k_sweep_fitted(
        open_analysis(AnalysisConfig(DataSource((request.param,)), ClusteringConfig(ks=(3,), beta=None)))
    )
    return ensure_explained(clustered, clustered.selected_fit)


def test_round_trip_preserves_analysis(analysis, tmp_path):
    (tmp_path / "a.trendtui").write_bytes(serialize_analysis(analysis))
    restored = open_archive(tmp_path / "a.trendtui")
    assert (restored.config.settings, restored.digest) == (analysis.config.settings, analysis.digest)
    pd.testing.assert_frame_equal(restored.dataset.text_data, analysis.dataset.text_data, check_names=False)
    pd.testing.assert_frame_equal(
        restored.dataset.numeric_data,
        analysis.dataset.numeric_data,
        check_names=False,
        check_column_type=False,
    )
    assert (
        restored.get_explanation(restored.selected_fit).clusters
        == analysis.get_explanation(analysis.selected_fit).clusters
    )
    for before, after in zip(analysis.results.fits, restored.results.fits, strict=True):
        assert np.array_equal(before.trends, after.trends) and before.error == after.error


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, "prices"), (1, "ratios"), *itertools.product((2, 3), ("prices", "ratios", "own"))],
)
def test_released_archive_opens_completely(version, name):
    """Never regenerate these fixtures: they represent files that users have saved."""
    analysis = open_archive(FIXTURE_DIRECTORY / f"format-{version}-{name}.trendtui")
    expected = json.loads((FIXTURE_DIRECTORY / f"format-{version}.json").read_text())[name]
    assert list(analysis.preprocessed.items) == expected["items"]
    assert [fit.error for fit in analysis.results.fits] == expected["errors"]
    assert analysis.selected_fit.labels.tolist() == expected["labels"]
    validation = analysis.get_validation(analysis.selected_fit)
    assert (
        validation.level if validation else analysis.results.model_selection.validation_level
    ) == expected["verdict"]
    assert [
        cluster.description for cluster in analysis.get_explanation(analysis.selected_fit).clusters
    ] == expected["descriptions"]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [('{"format": 99}', "newer trendtui"), ('{"format": 1}', "damaged"), ("[]", "damaged")],
)
def test_unsupported_manifest_is_rejected(tmp_path, manifest, cause):
    with zipfile.ZipFile(tmp_path / "a.trendtui", "w") as archive:
        archive.writestr("manifest.json", manifest)
    with pytest.raises(TrendtuiError, match=cause):
        open_archive(tmp_path / "a.trendtui")


def write_edited_archive(source, target, change):
    """Copy the archive `source` to `target`, applying `change` to its manifest and members."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return target


def swap_two_arrays(manifest, members):
    first, second = (fit["labels"] for fit in manifest["results"]["fits"][:2])
    members[first] = members[second] if first != second else members[manifest["prepared"]["matrix"]]


def reverse_preprocessed_items(manifest, members):
    preprocessed = manifest["prepared"]
    for items in (
        preprocessed["items"],
        preprocessed["panel"]["items"],
        preprocessed["table"]["numbers"]["items"],
    ):
        items.reverse()


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest, members: manifest["prepared"]["items"].reverse(),
        lambda manifest, members: manifest["prepared"]["items"].pop(),
        lambda manifest, members: manifest["prepared"]["panel"]["items"].reverse(),
        lambda manifest, members: manifest["prepared"]["table"]["series"]["columns"].reverse(),
        lambda manifest, members: manifest["prepared"]["table"]["text"]["values"].reverse(),
        lambda manifest, members: manifest["table"]["series"]["columns"].reverse(),
        lambda manifest, members: manifest["results"]["fits"][0].update(
            labels=manifest["prepared"]["matrix"]
        ),
        lambda manifest, members: manifest["results"]["assessment"]["suggested"].update(k=17),
        lambda manifest, members: manifest["request"]["settings"].update(seed=-1),
        reverse_preprocessed_items,
        swap_two_arrays,
    ],
)
def test_inconsistent_archive_is_rejected(tmp_path, change):
    with pytest.raises(TrendtuiError, match="damaged"):
        open_archive(
            write_edited_archive(
                FIXTURE_DIRECTORY / "format-1-prices.trendtui", tmp_path / "a.trendtui", change
            )
        )


def test_edited_manifest_fails_checksum(analysis, tmp_path):
    (tmp_path / "a.trendtui").write_bytes(serialize_analysis(analysis))
    changed = write_edited_archive(
        tmp_path / "a.trendtui",
        tmp_path / "b.trendtui",
        lambda manifest, members: manifest["results"]["assessment"].update(reasons=[]),
    )
    with pytest.raises(TrendtuiError, match="changed after it was saved"):
        open_archive(changed)


def iter_stored_keys(annotation, prefix=""):
    """Yield a line with the path and the type of each key that a manifest of `annotation` holds."""
    for record_type in filter(dataclasses.is_dataclass, (annotation, *typing.get_args(annotation))):
        annotations = typing.get_type_hints(record_type)
        for key, attribute in STORED_KEYS[record_type].items():
            field_type = annotations[attribute]
            type_name = str(field_type) if typing.get_args(field_type) else field_type.__name__
            type_name = (
                "object"
                if dataclasses.is_dataclass(field_type)
                else re.sub(r"trendtui[\w.]+", "object", type_name)
            )
            yield f"{prefix}{key}: " + re.sub(r"\w+\.", "", type_name)
            yield from iter_stored_keys(field_type, f"{prefix}{key}.")


def test_stored_keys_match_released_format():
    """A released format's keys never change: other keys need a new `FORMAT_VERSION` and a migration."""
    expected = (FIXTURE_DIRECTORY / f"format-{FORMAT_VERSION}-keys.txt").read_text().splitlines()
    assert sorted(iter_stored_keys(Analysis)) == expected


def test_every_field_has_stored_key():
    for record_type, key_map in STORED_KEYS.items():
        annotations = typing.get_type_hints(record_type)
        field_names = {field.name for field in dataclasses.fields(record_type) if field.init}
        # The configuration is stored as command-line options.
        expected = {
            name for name in field_names if annotations[name] not in (AnalysisConfig, ClusteringConfig)
        }
        if record_type is PreprocessedData:  # `restore_unfiltered_data` recomputes these from the stored data
            expected -= {"unfiltered_items", "unfiltered_panel"}
        # These describe the files that were read, which an archive replaces.
        expected -= {"dated_table", "decision_diagnostics", "saved_decisions"}
        assert set(key_map.values()) == expected, record_type


@pytest.mark.parametrize("name", ["prices", "ratios", "own"])
def test_format_3_keeps_custom_names_and_lineage(name):
    path = FIXTURE_DIRECTORY / f"format-3-{name}.trendtui"
    expected = json.loads((FIXTURE_DIRECTORY / "format-3.json").read_text())[name]
    assert trendtui.load(path).groups["name"].tolist() == expected["names"]
    assert [[entry.dataset_name, entry.origin] for entry in open_archive(path).results.lineage] == expected[
        "lineage"
    ]


@pytest.mark.parametrize("name", ["prices", "ratios", "own"])
def test_format_3_round_trip_preserves_manifest(name):
    path = FIXTURE_DIRECTORY / f"format-3-{name}.trendtui"
    with (
        zipfile.ZipFile(path) as released,
        zipfile.ZipFile(io.BytesIO(serialize_analysis(read_archive(path)))) as rewritten,
    ):
        manifest = json.loads(rewritten.read("manifest.json"))
        assert (manifest["format"], manifest.pop("decisions")) == (FORMAT_VERSION, [])
        for dataset in (manifest["table"], manifest["prepared"]["table"]):
            for added_key in ("id_column", "descriptive_columns", "latest_date", "performance_options"):
                del dataset[added_key]
        assert manifest | {"format": 3} == json.loads(released.read("manifest.json"))


def test_format_3_migration_recovers_id_column():
    assert read_archive(FIXTURE_DIRECTORY / "format-3-ratios.trendtui").dataset.id_column == "account"


def test_saved_warning_keeps_option_references(analysis, tmp_path):
    diagnostic = Diagnostic("suspicious", Message("{name} ends early. Pass --to.", name="Sold --to cover"))
    preprocessed = dataclasses.replace(analysis.preprocessed, diagnostics=(diagnostic,))
    path = tmp_path / "a.trendtui"
    path.write_bytes(serialize_analysis(dataclasses.replace(analysis, preprocessed=preprocessed)))
    assert trendtui.load(path).warnings == ["Sold --to cover ends early. Pass end."]


@pytest.mark.parametrize(
    "select_object",
    [
        lambda manifest: manifest,
        lambda manifest: manifest["prepared"]["panel"],
        lambda manifest: manifest["results"]["fits"][0],
        lambda manifest: next(iter(manifest["results"]["explanations"].values()))["clusters"][0],
    ],
)
def test_unknown_stored_key_is_rejected(tmp_path, select_object):
    def add_key(manifest, members):
        select_object(manifest)["nickname"] = "x"

    with pytest.raises(TrendtuiError, match="unknown key 'nickname'"):
        open_archive(
            write_edited_archive(
                FIXTURE_DIRECTORY / "format-1-prices.trendtui", tmp_path / "a.trendtui", add_key
            )
        )


def test_format_3_recent_entries_keep_options():
    content = (FIXTURE_DIRECTORY / "format-3-recent.json").read_bytes()
    entries = decode_recent_entries(content)
    assert [format_options(config) for config, _ in entries] == [
        entry["options"] for entry in json.loads(content)["visits"]
    ]
    assert json.loads(encode_recent_entries(entries)) == json.loads(content)


def test_explicit_default_overrides_saved_option(tmp_path):
    config = apply_options(AnalysisConfig(DataSource(("dow",))), {"k": 3, "seed": 5, "ticks": "keep"})
    (tmp_path / "a.trendtui").write_bytes(serialize_analysis(open_analysis(config)))
    saved = AnalysisConfig(DataSource((str(tmp_path / "a.trendtui"),)))
    assert open_analysis(saved).config.settings == config.settings
    assert open_analysis(
        apply_options(saved, {"seed": 0, "ticks": "repair"})
    ).config.settings == ClusteringConfig(ks=(3,))


def test_changing_alpha_keeps_saved_clusters():
    path = str(FIXTURE_DIRECTORY / "format-1-prices.trendtui")
    restored = open_analysis(apply_options(AnalysisConfig(DataSource((path,))), {"alpha": 0.01}))
    assert restored.selected_fit.labels.tolist() == open_archive(path).selected_fit.labels.tolist()
    assert restored.preprocessed.settings.alpha == 0.01 and not restored.results.explanations


def test_format_1_recent_entries_keep_options():
    entries = decode_recent_entries((FIXTURE_DIRECTORY / "format-1-recent.json").read_bytes())
    (first, fingerprint), (second, _) = entries
    assert (first.source.data, fingerprint, second) == (
        ("prices.csv",),
        "stamp",
        AnalysisConfig(DataSource(("dow",))),
    )
    assert format_options(first) == {
        **{"k": "3-5", "from": "2015-01-01", "seed": "5", "exclude": "A,B", "ticks": "keep", "use": "cnmf:4"},
        **{"beta": "auto", "goal": "picks", "holdings": "mine.csv", "pick": "low-vol"},
        **{"info": "info.csv", "date-order": "dmy"},
    }
    assert decode_recent_entries(encode_recent_entries(entries)) == entries


def test_format_2_recent_entries_keep_options():
    (first, fingerprint), (second, _) = decode_recent_entries(
        (FIXTURE_DIRECTORY / "format-2-recent.json").read_bytes()
    )
    assert (first.source.data, fingerprint, second.source.data) == (("prices.csv",), "stamp", ("dow",))
    assert format_options(first) == {
        **{"holdings": "mine.csv", "turnover": "0.1", "max-weight": "0.08", "title": "June"},
        **{"info": "info.csv", "date-order": "dmy"},
    }
    assert format_options(second) == {"k": "3-4", "seed": "5", "use": "cnmf:4"}


def test_failed_write_leaves_original_file_only(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    target = tmp_path / "out.csv"
    target.write_text("old")
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(TrendtuiError, match="No space left"):
        write_atomically(target, b"new", overwrite=True)
    assert target.read_text() == "old" and list(tmp_path.iterdir()) == [target]


def test_format_4_keeps_sample_and_decisions():
    review = trendtui.load(FIXTURE_DIRECTORY / "format-4-review.trendtui").review()
    expected = json.loads((FIXTURE_DIRECTORY / "format-4.json").read_text())["review"]
    assert review.details["queue"] == expected["queue"]
    assert review.estimates["share"].to_dict() == pytest.approx(expected["estimates"])
    assert review.tables["decision-log"].to_dict("records") == expected["log"]


def test_decision_lines_skip_corrupt_lines():
    content = (FIXTURE_DIRECTORY / "format-4-decisions.jsonl").read_bytes()
    expected = read_archive(FIXTURE_DIRECTORY / "format-4-review.trendtui").decisions
    assert tuple(decode_decision_lines(b'{"item":[1]}\n{"item":"A0' + content)) == expected
