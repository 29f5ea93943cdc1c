"""Records the README's picture of an undo: `python -m tests.manual.picture`.

Pi and `respool` are real, and run in a terminal with a new home folder. Only the model is scripted.
"""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

from respool.store.folder import address_in
from tests.manual.pages import DOCS, ROOT
from tests.recording.programs import Program
from tests.scripted import Provider, Reply
from tests.support.helpers import eventually
from tests.support.native import is_alive

WIDTH = 100
QUESTION = re.compile(rb"\[y/N\]", re.IGNORECASE)
PROJECT = """
printf 'RETRIES = 3\\n' > app.py; printf 'Ask about the release date.\\n' > notes.txt
git init -q -b main; git add app.py; git -c user.name=Test -c user.email=test@example.com commit -qm Start
"""
COMMANDS = [
    "pi -p 'Tidy up this folder'",
    "ls; cat app.py",
    "respool rewind",
    "ls; cat app.py",
]


def in_a_terminal(command, pi):
    """What the command shows. Its question, if it has one, is answered with yes."""
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(["sh", "-ec", command], cwd=pi.folder, env=pi.environment, **streams) as process:
        os.close(terminal)
        shown, is_answered = b"", False
        with suppress(OSError):  # Linux reports the end of a terminal as an error
            while piece := os.read(screen, 4096):
                shown += piece
                if not is_answered and QUESTION.search(shown):
                    os.write(screen, b"y\n")
                    is_answered = True
    os.close(screen)
    assert process.returncode == 0, shown
    return re.sub(r"\x1b\[\?\d+[hl]|\r", "", shown.decode())


def record(home, provider):
    """Each command, with what it showed."""
    pi = Program("pi", home, home / "project", provider.url)
    pi.folder.mkdir()
    pi.environment |= {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), pi.environment["PATH"]]),
        "PYTHONPATH": str(ROOT / "src"),
        "RESPOOL_PORT": "0",
        "TERM": "xterm-256color",
        "COLUMNS": str(WIDTH),
    }
    provider.script(
        Reply(calls=[pi.setup.shell("rm notes.txt; echo 'RETRIES = 0' > app.py")]),
        Reply("I removed notes.txt and simplified app.py."),
    )
    try:
        in_a_terminal(f"{PROJECT}respool enable --yes", pi)
        return [(command, in_a_terminal(command, pi)) for command in COMMANDS]
    finally:
        if address := address_in(home / ".local/share/respool"):  # the server that Pi's hook started
            os.kill(address.pid, signal.SIGTERM)
            eventually(lambda: not is_alive(address.pid))


def main():
    with TemporaryDirectory() as folder, Provider() as provider:
        recording = record(Path(folder), provider)
    console = Console(record=True, width=WIDTH, file=StringIO())
    for command, shown in recording:
        assert folder not in shown, f"{command} shows a path of this machine:\n{shown}"
        console.print(Text.assemble(("$ ", "green"), (command, "bold")))
        console.print(Text.from_ansi(shown.rstrip()))
    print(console.export_text(clear=False))
    svg = console.export_svg(title="An undo, after respool enable")
    (DOCS / "undo.svg").write_text(re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL))  # no web fonts


if __name__ == "__main__":
    main()
