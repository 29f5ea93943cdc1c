"""Someone who copies a page's opening example, in a project with a server in front of the scripted provider."""

import os
import shlex
import subprocess
from contextlib import redirect_stdout
from io import StringIO

from respool.config import load_settings
from tests.manual.pages import opening_example
from tests.scripted import Reply
from tests.support.native import Session, write
from tests.support.server import TOKEN

DEFAULT_URL = "http://127.0.0.1:8484"
ASKING = {
    "enable",
    "rewind",
    "erase",
    "import",
    "keys rotate",
    "keys revoke",
}  # without a terminal, they need --yes


class Reader:
    def __init__(self, page, serve, provider, cli, folder):
        self.language, self.example = opening_example(page)
        self.provider, self.cli, self.folder = provider, cli, folder
        self._serve, self.server = serve, None
        self._taken_over = {}

    def swap(self, old, new):
        """Puts something of the test's own in the place of the page's."""
        assert old in self.example
        self.example = self.example.replace(old, new)

    def take_over(self, start, action):
        """Has `action` take the words of the line that starts so: one that installs, serves or needs a terminal."""
        assert any(line.startswith(start) for line in self.example.splitlines())
        self._taken_over[start] = action

    def serve(self, **settings):
        self.server = self._serve(**settings)
        os.environ["RESPOOL_TOKEN"] = TOKEN

    def serve_the_example(self, **more):
        """Starts the server with the example as its config file."""
        config = self.folder / "config.toml"
        config.write_text(self.example)
        settings = load_settings(config, **more)
        given = {name: getattr(settings, name) for name in settings.model_fields_set}
        self.serve(**given | ({"upstream": None} if settings.providers else {}))

    def have_a_turn(self, prompt="Write the notes", path="notes.txt", content="Hello\n", **settings):
        """A new session, in which the agent has written a file."""
        if not self.server:
            self.serve()
        session = Session.create(self.server, self.folder, approval="auto", **settings)
        self.provider.script(write(path, content), Reply("It is written."))
        assert session.say(prompt)["status"] == "completed"
        return session

    def run(self, *, is_served=True):
        """Runs the example, every step of which must succeed. Returns what it printed."""
        if is_served and not self.server:
            self.serve()
        example = self.example.replace(DEFAULT_URL, self.server.url) if is_served else self.example
        return {"python": self._python, "sh": self._shell}[self.language](example)

    def _python(self, example):
        with redirect_stdout(StringIO()) as printed:
            exec(example, {})
        return printed.getvalue()

    def _shell(self, example):
        """The opening `respool` lines run in this process, which is ten times quicker. A shell runs the rest."""
        lines, printed = example.splitlines(), ""
        while lines and (action := self._action_for(lines[0])):
            printed += action(shlex.split(lines.pop(0), comments=True)) or ""
        script = "\n".join(['curl() { command curl --fail --noproxy "*" "$@"; }', *lines])
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return printed + done.stdout

    def _action_for(self, line):
        actions = [*self._taken_over.items(), ("respool ", self._respool)]
        return next((action for start, action in actions if line.startswith(start)), None)

    def _respool(self, line):
        words = line[1:]
        asks = {words[0], " ".join(words[:2])} & ASKING
        outcome = self.cli(*map(os.path.expanduser, words), *(["--yes"] if asks else []), input="")
        return outcome.out + outcome.err
