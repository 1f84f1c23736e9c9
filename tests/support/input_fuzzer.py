"""Sends bursts of random keys, clicks and resizes to the app through a pseudo-terminal.

Usage: python -m tests.support.input_fuzzer SEED_COUNT BURST_COUNT
"""

import random
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.support.pseudo_terminal import PseudoTerminal

ESCAPE, ENTER = b"\x1b", b"\r"
# The arrow keys, Home, End, shift+Tab, Page Up and Page Down.
_NAVIGATION_KEYS = [b"\x1b[" + suffix for suffix in (b"A", b"B", b"C", b"D", b"H", b"F", b"Z", b"5~", b"6~")]
# Excludes q, which quits, and slash and tilde, so that paths typed into a form stay in the temporary directory.
_CHARACTER_KEYS = [bytes([code]) for code in b"mM[]gvwnNousdtpHbxferyS1234zjkGT:?L+-RAiacCDEXBU \t\x7f\x10"]
# Invalid UTF-8, non-ASCII text, a bracketed paste, focus in and out, and a null byte.
_UNUSUAL_SEQUENCES = [
    b"\xff\xfe",
    "é株".encode(),
    b"\x1b[200~pasted [/b]\x1b[201~",
    b"\x1b[I",
    b"\x1b[O",
    b"\x00",
]
# Random letters never form a valid name, so these sequences open the pages that require one.
_COMMAND_SEQUENCES = [
    ESCAPE + keys + ENTER
    for keys in (b"cdow", b"adow", b"Hmine.csv", b"Asector", b"fdow", b"RChips", b"HE5", b"HBKO\t99")
]
_KEYS = [
    *_COMMAND_SEQUENCES,
    *_CHARACTER_KEYS,
    *_NAVIGATION_KEYS,
    *_NAVIGATION_KEYS,
    *_UNUSUAL_SEQUENCES,
    *[ESCAPE] * 10,
    *[ENTER] * 6,
    *[b":"] * 3,
    ESCAPE * 3 + b"/",
]
_TERMINAL_SIZES = [(120, 36), (80, 24), (160, 48), (40, 10), (7, 4)]
_DIRECTORY_DEPTH = 40  # of the working directory, so that the file browser stays in the temporary directory
# `patch` raises if its target is renamed, so the app never starts with downloads enabled.
_OFFLINE_APP_SCRIPT = """
from unittest.mock import patch

from trendtui.engine.errors import TrendtuiError
from trendtui.tui.cli.main import run_console_script

def reject_download(*arguments):
    raise TrendtuiError("Nothing is downloaded here.")

patch("trendtui.tui.app.price_downloader.fetch_prices", reject_download).start()
run_console_script()
"""


def generate_input_burst(rng: random.Random, size: tuple[int, int]) -> bytes:
    """Return 2 to 12 random keys and mouse reports, for a terminal of `size` (columns, lines)."""
    events = []
    for _ in range(rng.randint(2, 12)):
        x, y = rng.randint(1, size[0]), rng.randint(1, size[1])
        press, release = (b"\x1b[<0;%d;%d%b" % (x, y, suffix) for suffix in (b"M", b"m"))
        wheel, drag = (b"\x1b[<%d;%d;%dM" % (button, x, y) for button in (rng.choice((64, 65)), 32))
        mouse_events = [
            press + release,
            (press + release) * 2,
            (press + release) * 3,
            wheel * 3,
            press,
            release,
            drag,
        ]
        events.append(rng.choice(mouse_events if rng.random() < 0.3 else _KEYS))
    return b"".join(events)


def run_fuzzer(arguments: Sequence[str], directory: Path, seed: int, burst_count: int) -> str | None:
    """Return the app's final output if it crashed, printed a traceback or did not restore the terminal, or None."""
    rng, size = random.Random(seed), _TERMINAL_SIZES[0]
    home_directory = directory.joinpath(*["in"] * _DIRECTORY_DEPTH)
    home_directory.mkdir(parents=True)
    (home_directory / "mine.csv").write_text("ticker,value\nAAPL,500\nMSFT,300\nKO,200\n")
    with PseudoTerminal(
        [sys.executable, "-c", _OFFLINE_APP_SCRIPT, *arguments], home_directory, size
    ) as terminal:
        terminal.wait_for_text("verdict:")
        for _ in range(burst_count):
            if rng.random() < 0.08:
                size = rng.choice(_TERMINAL_SIZES)
                terminal.resize(*size)
            terminal.send_keys(generate_input_burst(rng, size))
            terminal.read_for_duration(rng.choice((0.005, 0.03, 0.2)))
            if terminal.process.poll() is not None:
                break
        else:
            terminal.send_keys(ESCAPE * 4 + b"q")
        exit_code = terminal.wait_for_exit(timeout=120)
        final_output = terminal.output.rpartition(b"\x1b[?1049l")[2].decode(errors="replace")
        final_output = re.sub(r"\x1b\[[\d;]*m", "", final_output)
        return final_output if exit_code or "Traceback" in final_output or not terminal.is_restored else None


def main() -> None:
    seed_count, burst_count = map(int, sys.argv[1:])
    for seed in range(seed_count):
        with tempfile.TemporaryDirectory() as directory:
            arguments = ["accounts", "-k", "3-4"] if seed % 3 == 2 else ["dow", "-k", "3-4"]
            failure = run_fuzzer(arguments, Path(directory), seed, burst_count)
            print(f"seed {seed}: {failure or 'no failure'}", flush=True)


if __name__ == "__main__":
    main()
