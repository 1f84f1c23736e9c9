"""Tests of the app as a process on a pseudo-terminal."""

import inspect
import signal

import pytest
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

from tests.support.input_fuzzer import run_fuzzer
from tests.support.pseudo_terminal import TRENDTUI_EXECUTABLE, PseudoTerminal


def start_idle_app(directory):
    terminal = PseudoTerminal([TRENDTUI_EXECUTABLE], directory)
    terminal.wait_for_text("Samples")
    return terminal


@pytest.mark.parametrize(("signal_number", "exit_code"), [(signal.SIGTERM, 0), (signal.SIGHUP, 129)])
def test_signal_exits_idle_app_and_restores_terminal(signal_number, exit_code, working_directory):
    with start_idle_app(working_directory) as terminal:
        terminal.wait_until_idle(0.3)
        terminal.process.send_signal(signal_number)
        assert terminal.wait_for_exit() == exit_code and terminal.is_restored


def test_app_draws_with_redirected_stderr(working_directory):
    with PseudoTerminal(
        ["sh", "-c", f"exec {TRENDTUI_EXECUTABLE} 2> errors.txt"], working_directory
    ) as terminal:
        terminal.wait_for_text("Samples", timeout=30)
        terminal.measure_quit_time()
    assert (working_directory / "errors.txt").read_text() == ""


def test_hangup_exits_busy_app(working_directory):
    with PseudoTerminal(
        [TRENDTUI_EXECUTABLE, "market", "--solver", "multiplicative", "--transform", "growth"],
        working_directory,
    ) as terminal:
        terminal.wait_for_text("by iteration")
        terminal.close_master()
        assert terminal.process.wait(10) == 129


def test_suspend_and_resume_hand_over_terminal(working_directory):
    with PseudoTerminal(["sh", "-i"], working_directory) as terminal:
        terminal.measure_response_time(f"{TRENDTUI_EXECUTABLE}\n", "Samples")
        terminal.measure_response_time("\x1a", "Stopped")
        assert terminal.output.rfind(b"\x1b[?1049l") > terminal.output.rfind(b"\x1b[?1049h")
        terminal.measure_response_time("fg; echo ended with $?\n", "Samples")
        terminal.measure_response_time("?", "Help")
        terminal.measure_response_time("q", "ended with 0")


def test_input_burst_is_handled_in_order(working_directory):
    click = "\x1b[<0;30;10M\x1b[<0;30;10m"
    with start_idle_app(working_directory) as terminal:
        terminal.send_keys(f":\x1b[B\x1b[5~\x1b:{click * 4}\x1b".encode() + b"\xff")
        terminal.send_keys("fnowhere\x1b")  # the escape cancels the form
        terminal.read_for_duration(0.01)
        terminal.measure_response_time(":dark theme\r?", "Help")
        terminal.measure_quit_time()
        assert terminal.process.returncode == 0 and b"No such file" not in terminal.output
    assert "light" in (working_directory / "config" / "trendtui" / "config.toml").read_text()


def test_random_input_bursts_cause_no_crash(working_directory):
    assert (
        run_fuzzer(["dow", "-k", "3", "--method", "kmeans"], working_directory, seed=1, burst_count=25)
        is None
    )


def test_textual_private_names_still_exist():
    assert "self._file = " in inspect.getsource(LinuxDriver.__init__)
    assert "WriterThread(self._file)" in inspect.getsource(LinuxDriver.start_application_mode)
    assert "self.run_input_thread()" in inspect.getsource(LinuxDriver)
    parser = XTermParser()
    assert [event.key for event in (*parser.feed("a\x1b[27u"), *parser.tick())] == ["a", "escape"]
