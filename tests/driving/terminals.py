"""A command on a terminal of its own."""

import os
import select
import subprocess
import termios
from contextlib import suppress


class Terminal:
    def __init__(self, argv, folder, env):
        self._near, far = os.openpty()
        self.text = ""
        # pytest's workers inherit these from readline, and they would outrank the terminal's own size.
        env = {name: value for name, value in env.items() if name not in ("COLUMNS", "LINES")}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], far)
        self._process = subprocess.Popen(["setsid", "--ctty", *argv], cwd=folder, env=env, **streams)
        os.close(far)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._near)

    def _read(self):
        assert select.select([self._near], [], [], 120)[0], f"no more output after:\n{self.text}"
        with suppress(OSError):  # How Linux says that the other side has closed.
            data = os.read(self._near, 1 << 16)
            self.text += data.decode(errors="replace")
            return bool(data)
        return False

    def answer(self, question, keys):
        while question not in self.text:
            assert self._read(), f"it never asked {question!r}:\n{self.text}"
        self.type(keys)

    def resize(self, columns, lines):
        termios.tcsetwinsize(self._near, (lines, columns))

    def type(self, keys):
        os.write(self._near, keys.encode())
        self._read()

    def read_until_quiet(self, is_enough):
        """Goes on for a moment after that, to see whether more comes."""
        while not is_enough(self.text) or select.select([self._near], [], [], 1)[0]:
            assert self._read(), self.text
        return self.text

    def finish(self, code):
        while self._read():
            pass
        assert self._process.wait(30) == code and "Traceback" not in self.text, self.text
        return self.text

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._near)[3] & termios.ECHO)
