"""`respool` in a pseudo-terminal, as a person would use it."""

import os
import re
import select
import subprocess
import sys
import termios
import time

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")
# Makes the terminal the command's own, so that Ctrl-C becomes a signal.
_LOG_IN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
# The line editor asks for bracketed paste once it reads keys.
_EDITOR_ON, _EDITOR_OFF = b"\x1b[?2004h", b"\x1b[?2004l"
CTRL_C, CTRL_D = "\x03", "\x04"


class Terminal:
    def __init__(self, arguments, folder, environment):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (40, 120))
        command = [sys.executable, "-c", _LOG_IN, sys.executable, "-m", "respool", *arguments]
        environment = environment | {"TERM": "xterm-256color", "PYTHONUTF8": "1"}
        self._process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=slave, stdout=slave, stderr=slave
        )
        os.close(slave)
        self.raw, self._seen, self._answered = b"", 0, 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        os.close(self._master)

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw.decode(errors="replace"))

    def expect(self, text):
        """Waits for `text` to be printed, behind what was expected last."""
        self._read_until(lambda: text in self.text[self._seen :], text)
        self._seen = self.text.index(text, self._seen) + len(text)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def answer(self, keys, end="\r"):
        """Types at the next prompt, once that is there."""
        self._read_until(
            lambda: self.raw.rfind(_EDITOR_ON) > max(self._answered, self.raw.rfind(_EDITOR_OFF)), "a prompt"
        )
        self._answered = len(self.raw)
        self.press(keys + end)

    def exit_status(self):
        self._read_until(lambda: self._process.poll() is not None, "the end")
        return self._process.returncode

    def _read_until(self, is_there, what):
        deadline = time.monotonic() + 40
        while not is_there():
            assert time.monotonic() < deadline, f"waited in vain for {what}:\n{self.text[-1500:]}"
            if select.select([self._master], [], [], 0.05)[0]:
                try:
                    self.raw += os.read(self._master, 65536)
                except OSError:  # the command has ended
                    time.sleep(0.02)
