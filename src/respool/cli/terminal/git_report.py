"""Prints what a rewind does to git, or leaves as it is."""

from rich.text import Text

from respool.cli.output import err, one_line, say
from respool.client.git_wording import git_outcome, git_plan
from respool.client.results import Rewind


def print_git(plan: Rewind) -> None:
    for label, text in git_plan(plan):
        row = Text.assemble((f"  {label:<9} ", "cyan"), (one_line(text), "" if label else "dim"))
        err.print(row, soft_wrap=True)


def print_git_outcome(done: Rewind) -> None:
    for sentence, is_warning in git_outcome(done):
        say(one_line(sentence), "yellow" if is_warning else None)
