"""Tests of pickling, threading and shared state files, for use inside other programs or by concurrent apps."""

import pickle
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import trendtui
from trendtui.engine.analysis import CustomName
from trendtui.engine.config import AnalysisConfig, DataSource
from trendtui.engine.errors import AmbiguousInputError, InvalidOptionError, TrendtuiError
from trendtui.engine.io.formats.grid import SizeLimitError
from trendtui.engine.parallel import limit_library_threads
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.storage import OutputExistsError
from trendtui.engine.storage.archive import read_archive
from trendtui.tui.app import preferences, user_state

FIXTURE_DIRECTORY = Path(__file__).parent / "engine" / "saved"
OIL, BANKS = CustomName("Oil", ("CVX", "XOM")), CustomName("Banks", ("AXP", "GS", "JPM"))


@pytest.fixture(scope="module")
def dow():
    return open_analysis(AnalysisConfig(DataSource(("dow",))))


@pytest.mark.parametrize(
    "error",
    [
        AmbiguousInputError("Day first?", "date_order", [("dmy", "day first")]),
        InvalidOptionError("k", 0, "give 2 or more"),
        SizeLimitError("a.csv", "4 GB"),
        OutputExistsError(Path("a.csv")),
    ],
)
def test_errors_survive_pickling(error):
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), str(restored), vars(restored)) == (type(error), str(error), vars(error))


def test_study_and_results_survive_pickling():
    study = trendtui.analyze("dow", k=3)
    assert pickle.loads(pickle.dumps(study)).labels.equals(study.labels)
    for result in (
        study.portfolio(holdings={"KO": 0.5, "XOM": 0.5}),
        study.run("cluster"),
    ):
        restored = pickle.loads(pickle.dumps(result))
        assert (repr(restored), restored.details) == (repr(result), result.details)
        assert result.tables and all(
            restored.tables[name].equals(table) for name, table in result.tables.items()
        )


def test_overlapping_thread_limits_restore_caller_limit():
    def get_thread_limits():
        return {pool["num_threads"] for pool in threadpool_info() if pool["internal_api"] == "openblas"}

    has_started, may_finish, observed_limits = threading.Event(), threading.Event(), []

    def run_overlapping_call():
        with limit_library_threads():
            has_started.set()
            may_finish.wait(10)
            observed_limits.append(get_thread_limits())

    if not get_thread_limits():
        pytest.skip("NumPy does not use OpenBLAS here")
    with threadpool_limits(2, "blas"):
        thread = threading.Thread(target=run_overlapping_call)
        with limit_library_threads():
            thread.start()
            has_started.wait(10)
        may_finish.set()
        thread.join()
        assert observed_limits == [{1}] and get_thread_limits() == {2}


def test_concurrent_apps_merge_custom_names(dow):
    user_state.save_custom_names(replace(dow, custom_names=(OIL,)), previous_names=())
    user_state.save_custom_names(replace(dow, custom_names=(BANKS,)), previous_names=())
    assert user_state.restore_custom_names(dow).custom_names == (OIL, BANKS)
    energy = replace(OIL, name="Energy")
    user_state.save_custom_names(replace(dow, custom_names=(energy,)), previous_names=(OIL,))
    assert user_state.restore_custom_names(dow).custom_names == (BANKS, energy)


def test_released_preferences_file_opens():
    preferences.get_preferences_path().parent.mkdir(parents=True)
    shutil.copy(FIXTURE_DIRECTORY / "format-3-config.toml", preferences.get_preferences_path())
    expected = preferences.Preferences("light", "block", {"quit": "Q,ctrl+q", "carry_on": "Y"})
    assert preferences.read_preferences() == expected


@pytest.mark.parametrize("version", [2, 3])
def test_released_names_file_opens(dow, version):
    state_directory = platformdirs.user_state_path("trendtui", ensure_exists=True)
    (fixture_path,) = FIXTURE_DIRECTORY.glob(f"format-{version}-names-*.json")
    shutil.copy(fixture_path, state_directory / fixture_path.name.removeprefix(f"format-{version}-"))
    assert user_state.restore_custom_names(dow).custom_names == (OIL, BANKS)


def test_archive_bit_flip_is_harmless_or_rejected(tmp_path):
    fixture_path, path = FIXTURE_DIRECTORY / "format-2-own.trendtui", tmp_path / "a.trendtui"
    content, expected, rejected_count = fixture_path.read_bytes(), read_archive(fixture_path), 0
    # The first entry of the ZIP central directory, and the header of the first array.
    entry_offset, array_offset = content.index(b"PK\x01\x02"), content.index(b"\x93NUMPY")
    for offset in [*range(entry_offset, entry_offset + 16), *range(array_offset, array_offset + 64, 3)]:
        for bit in range(8):
            path.write_bytes(content[:offset] + bytes([content[offset] ^ 1 << bit]) + content[offset + 1 :])
            try:
                np.testing.assert_array_equal(
                    read_archive(path).preprocessed.matrix, expected.preprocessed.matrix
                )
            except TrendtuiError:
                rejected_count += 1
    assert rejected_count > 200
