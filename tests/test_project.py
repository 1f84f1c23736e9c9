"""Tests of the installed package, its import boundaries, and the commands in the README."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.support.pseudo_terminal import TRENDTUI_EXECUTABLE, PseudoTerminal
from trendtui.engine.config import OPTIONS
from trendtui.tui.app.actions import ACTIONS
from trendtui.tui.cli.main import COMMAND_USAGES, main

ROOT = Path(__file__).parents[1]
SOURCE_DIRECTORIES = ("engine", "tui", "samples")


def list_imported_packages(code):
    script = f"{code}\nimport sys; print(*{{name.partition('.')[0] for name in sys.modules}})"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def list_source_files():
    return [
        *ROOT.glob("*.py"),
        *(file for directory in SOURCE_DIRECTORIES for file in (ROOT / directory).rglob("*.py")),
    ]


def test_engine_never_prints():
    assert [
        file for file in (ROOT / "engine").rglob("*.py") if re.search(r"(?<![\w.])print\(", file.read_text())
    ] == []


def test_engine_formats_option_references_as_messages():
    """An f-string would leave a flag in Python's messages. A quoted shell command keeps its flags."""
    literals = [
        "".join(part.value for part in node.values if isinstance(part, ast.Constant))
        for file in (ROOT / "engine").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.JoinedStr)
    ]
    assert [
        text for text in literals if re.search(r"(?<![\w-])--[a-z]", text) and "trendtui " not in text
    ] == []


def test_python_api_imports_nothing_from_tui():
    script = "import sys, trendtui.estimators; print(trendtui.analyze('dow', k=3).run('misfits')); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "trendtui.engine.api" in output and "trendtui.tui" not in output and "textual" not in output


def test_source_imports_are_relative():
    absolute = re.compile(r"^\s*(import|from) trendtui\b", re.M)
    assert [file for file in list_source_files() if absolute.search(file.read_text())] == []


def iter_imported_files(file):
    """Yield the project files that `file` imports, including inside functions and for type checking."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                candidates = (source / f"{name.name}.py", source / name.name / "__init__.py")
                yield next(
                    filter(Path.exists, (*candidates, source / "__init__.py", source.with_suffix(".py")))
                )


def test_import_graph_is_acyclic():
    graph = {file: set(iter_imported_files(file)) for file in list_source_files()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_only_terminal_module_imports_private_textual_names():
    private = re.compile(r"textual[\w.]*(\._| import _)")
    assert [file.name for file in list_source_files() if private.search(file.read_text())] == ["terminal.py"]


@pytest.mark.parametrize("directory", ["engine", "tui"])
def test_top_level_module_count_is_bounded(directory):
    assert len(list((ROOT / directory).glob("*.py"))) <= 10


def test_importing_trendtui_loads_no_numeric_library():
    assert not list_imported_packages("import trendtui; trendtui.TrendtuiError") & {
        "numpy",
        "pandas",
        "scipy",
        "torch",
    }


def test_app_startup_imports_no_numeric_library():
    assert not list_imported_packages(
        "import trendtui.tui.cli.main, trendtui.tui.app.launcher, trendtui.tui.app.app"
    ) & {
        "numpy",
        "pandas",
        "torch",
    }


def test_reporting_imports_neither_torch_nor_sklearn():
    assert not list_imported_packages(
        "from trendtui.tui.app.analysis_loader import preload_reporting_modules; preload_reporting_modules()"
    ) & {
        "torch",
        "sklearn",
    }


def test_wheel_is_complete_and_runs_outside_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "tests", "*.egg-info", "__pycache__")
    )
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--no-compile",
    ]
    subprocess.run([*pip, "--target", site, source], check=True)
    for directory in SOURCE_DIRECTORIES:
        shipped, expected = (
            {
                file.relative_to(base)
                for file in (base / directory).rglob("*.*")
                if "__pycache__" not in file.parts
            }
            for base in (site / "trendtui", ROOT)
        )
        assert shipped == expected
    assert (site / "trendtui" / "estimators.py").exists()
    script = "import trendtui.tui.cli.main as cli; print(cli.__file__); cli.main(['cluster', 'dow'])"
    process = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert process.stdout.startswith(str(site)) and "Verdict" in process.stdout


def test_backtest_is_independent_of_core_count():
    command = [Path(sys.executable).with_name("trendtui"), "backtest", "dow", "-k", "3", "--json"]
    parallel_output, serial_output = (
        subprocess.run(
            command, env=os.environ | {"OMP_NUM_THREADS": cores}, capture_output=True, check=True
        ).stdout
        for cores in "21"
    )
    assert parallel_output == serial_output and len(json.loads(parallel_output)["windows"]) > 1


@pytest.mark.parametrize(("page", "min_count"), [("README.md", 5), ("docs/walkthrough-ratios.md", 4)])
def test_documented_commands_run_in_order(page, min_count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offline = "|".join(set(COMMAND_USAGES) - {"download"})
    lines = re.findall(rf"^trendtui ((?:{offline}) .*)", (ROOT / page).read_text(), re.M)
    assert len(lines) >= min_count
    for line in lines:
        assert main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/walkthrough-ratios.md"])
def test_documented_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert examples
    exec("\n".join(examples), {})


def test_manual_lists_every_option_and_action():
    commands, keys = ((ROOT / "docs" / name).read_text() for name in ("commands.md", "keys.md"))
    assert [option.flag for option in OPTIONS.values() if f"`{option.flag}" not in commands] == []
    assert [name for name in ACTIONS if f"`{name}`" not in keys] == []


def test_quit_during_fit_keeps_cached_results(tmp_path):
    with PseudoTerminal([TRENDTUI_EXECUTABLE, "dow", "-k", "3"], tmp_path) as terminal:
        terminal.wait_for_text("verdict:")
        terminal.wait_until_idle(0.5)
        assert terminal.measure_quit_time() and terminal.process.returncode == 0
    cached_files = {file: file.read_bytes() for file in (tmp_path / "cache").rglob("*.*")}
    with PseudoTerminal(
        [TRENDTUI_EXECUTABLE, "market", "--solver", "multiplicative", "--transform", "growth"], tmp_path
    ) as terminal:
        terminal.wait_for_text("by iteration")
        assert terminal.measure_quit_time() and terminal.process.returncode == 0
    assert cached_files and cached_files == {
        file: file.read_bytes() for file in (tmp_path / "cache").rglob("*.*")
    }


def test_quit_completes_pending_write(tmp_path):
    with PseudoTerminal([TRENDTUI_EXECUTABLE, "dow", "-k", "3"], tmp_path) as terminal:
        terminal.wait_for_text("verdict:")
        terminal.measure_response_time("r\rq", "Finishing")
        assert terminal.process.wait(timeout=60) == 0
    assert "Verdict" in (tmp_path / "dow-report.html").read_text()
