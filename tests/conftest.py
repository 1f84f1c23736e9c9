import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from trendtui.tui.process import configure_interpreter

configure_interpreter()  # as the executable does; with the defaults, a fifth of an app test is garbage collection
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data_directory():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data sets are not beside this checkout")
    return directory


@pytest.fixture(autouse=True)
def home_directory(tmp_path_factory, monkeypatch):
    """Give each test its own home directory, so that none reads or writes the user's files."""
    directory = Path(
        tempfile.mkdtemp(prefix="home", dir=tmp_path_factory.getbasetemp())
    )  # `mktemp` scans the others
    monkeypatch.setenv("HOME", str(directory))
    for name in ("CONFIG", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(directory / name.lower()))
    return directory
