"""Runs `respool` as a user would, but in this process, which is ten times quicker."""

import json
from dataclasses import dataclass

from click.testing import CliRunner

from respool.cli import respool


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def suggested(self, label):
        """The words of the command that is printed after `label`, without `--data`."""
        return self.err.split(f"{label}: respool ")[1].partition(" --data")[0].split()


class Commands:
    """Every command gets `--data`. It must end with the exit status `status`, unless that is None."""

    def __init__(self, data):
        self.data = data

    def __call__(self, *arguments, status=0, input=None, env=None):
        words = [*map(str, arguments), *([] if "--url" in arguments else ["--data", str(self.data)])]
        result = CliRunner().invoke(
            respool, words, input=input, env=env, catch_exceptions=False, prog_name="respool"
        )
        assert status in (None, result.exit_code), result.output
        return Outcome(result.exit_code, result.stdout, result.stderr)
