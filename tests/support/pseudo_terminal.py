"""Runs a program on a pseudo-terminal, as an SSH server would."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Sequence
from pathlib import Path

TRENDTUI_EXECUTABLE = str(Path(sys.executable).with_name("trendtui"))


class PseudoTerminal:
    """A context manager that runs `command` in `home_directory`, on a terminal of `size` (columns, lines)."""

    def __init__(
        self, command: Sequence[str], home_directory: Path, size: tuple[int, int] = (120, 36)
    ) -> None:
        self._master_fd, slave_fd = pty.openpty()
        self.resize(*size)
        xdg_directories = {
            f"XDG_{name}_HOME": str(home_directory / name.lower()) for name in ("CONFIG", "STATE", "CACHE")
        }
        environment = (
            os.environ
            | xdg_directories
            | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LC_ALL": "C.UTF-8"}
        )
        for name in ("COLUMNS", "LINES"):  # these would override the terminal size
            environment.pop(name, None)
        self.start_time = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=slave_fd,
            stdout=slave_fd,
            stderr=slave_fd,
            cwd=home_directory,
            env=environment,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave_fd)
        self.output = bytearray()  # everything read from the process so far

    def __enter__(self) -> "PseudoTerminal":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()
        self.close_master()

    def close_master(self) -> None:
        """Close the terminal, as a dropped connection would."""
        if self._master_fd >= 0:
            os.close(self._master_fd)
            self._master_fd = -1

    def wait_for_text(self, text: str, timeout: float = 120) -> float:
        """Read until `text` appears in new output, and return the seconds since the process started."""
        recent_output, deadline = b"", time.perf_counter() + timeout
        while text.encode() not in recent_output:
            if time.perf_counter() > deadline or self.process.poll() is not None:
                raise TimeoutError(
                    f"{text!r} did not appear (timeout {timeout} s, exit code {self.process.returncode}). "
                    f"Last output: {recent_output[-2000:]!r}"
                )
            recent_output = recent_output[-2000:] + self._read_output(0.1)
        return time.perf_counter() - self.start_time

    def send_keys(self, keys: str | bytes) -> None:
        """Write `keys` in a single chunk, as a slow connection delivers them."""
        os.write(self._master_fd, keys.encode() if isinstance(keys, str) else keys)

    def resize(self, width: int, height: int) -> None:
        fcntl.ioctl(self._master_fd, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    @property
    def is_restored(self) -> bool:
        """Whether the process has left the alternate screen and turned echo back on."""
        has_left_alternate_screen = self.output.rfind(b"\x1b[?1049l") > self.output.rfind(b"\x1b[?1049h")
        return has_left_alternate_screen and bool(termios.tcgetattr(self._master_fd)[3] & termios.ECHO)

    def wait_for_exit(self, timeout: float = 10) -> int:
        """Read output until the process exits, and return its exit code."""
        deadline = time.perf_counter() + timeout
        while self.process.poll() is None:
            if time.perf_counter() > deadline:
                raise TimeoutError(
                    f"The process did not exit within {timeout} s. Last output: {bytes(self.output[-2000:])!r}"
                )
            self._read_output(0.002)
        while self._read_output(0):
            pass
        return self.process.returncode

    def measure_response_time(self, keys: str, expected_text: str) -> float:
        """Return the seconds from sending `keys` until `expected_text` appears."""
        send_time = time.perf_counter() - self.start_time
        self.send_keys(keys)
        return self.wait_for_text(expected_text) - send_time

    def read_for_duration(self, seconds: float) -> int:
        """Read output for `seconds`, and return the number of bytes received."""
        byte_count, deadline = 0, time.perf_counter() + seconds
        while (remaining_seconds := deadline - time.perf_counter()) > 0:
            byte_count += len(self._read_output(remaining_seconds))
        return byte_count

    def wait_until_idle(self, idle_seconds: float = 1.5) -> None:
        """Read output until there has been none for `idle_seconds`."""
        while self.read_for_duration(idle_seconds):
            pass

    def measure_quit_time(self) -> float:
        """Return the seconds from pressing q until the process exits."""
        send_time = time.perf_counter()
        self.send_keys("q")
        self.wait_for_exit()
        return time.perf_counter() - send_time

    def _read_output(self, timeout: float) -> bytes:
        try:
            is_readable = select.select([self._master_fd], [], [], timeout)[0]
            chunk = os.read(self._master_fd, 1 << 16) if is_readable else b""
        except OSError:  # the process has exited
            return b""
        self.output += chunk
        return chunk
