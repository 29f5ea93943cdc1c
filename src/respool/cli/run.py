"""`respool run`."""

import functools
import math
import select
import sys
from contextlib import suppress

import click

from respool.cli.lookup import short_id
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import err, out, print_json, say, write
from respool.cli.session_choice import SessionChoice, choice_options
from respool.cli.target import ServerTarget
from respool.cli.terminal.approvals import Verdict, ask_user
from respool.cli.terminal.follower import RunFollower, why_unfinished
from respool.cli.terminal.keyboard import can_ask
from respool.cli.terminal.screen import Screen
from respool.client.calls import given
from respool.client.results import Approval, Run
from respool.errors import Conflict, InvalidRequest
from respool.text import decode

FAILED, WAITING, CUT_SHORT = 1, 3, 4

_MAX_INPUT_BYTES = 32 * 2**20
_QUIET_SECONDS = 3


@click.command(
    epilog=examples(
        "run 'Why does the build fail?'",
        "run --yes --max-cost 0.50 'Fix the failing test'",
        "run --json 'Review this patch' < change.patch",
    )
)
@click.argument("words", metavar="[PROMPT]", nargs=-1)
@choice_options
@click.option("-y", "--yes", is_flag=True, help="Allow every call that this run asks about.")
@click.option(
    "--max-steps",
    "steps",
    metavar="COUNT",
    type=click.IntRange(1),
    help="End the run after this many answers from the model.",
)
@click.option(
    "--max-seconds",
    "seconds",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="End the run after this time.",
)
@click.option(
    "--max-cost",
    "cost_usd",
    metavar="DOLLARS",
    type=click.FloatRange(0, min_open=True),
    help="End the run once it has cost this.",
)
@json_option
@targeted
def run(
    target: ServerTarget,
    choice: SessionChoice,
    words: tuple[str, ...],
    yes: bool,
    as_json: bool,
    **limits: float | None,
) -> None:
    """Give an agent one prompt, and print its answer. Standard input is added to the prompt.

    \b
    Exit status:
      0    the run completed
      1    it failed, or could not be started
      2    the command line is wrong
      3    it waits for an approval, and there is no terminal to ask at
      4    it was cut short: by a limit, a stop or the server's end
      130  Ctrl-C stopped it
    """
    if not all(math.isfinite(limit) for limit in limits.values() if limit):
        raise click.UsageError("A limit must be a finite number.")
    prompt = _prompt(words)
    is_watched = out.is_terminal and not as_json
    with target.connect(for_runs=True) as client:
        session = choice.open(target, client)
        to_answer = f"respool chat --session {short_id(session.id)}{target.flags}"
        if session.status == "waiting":
            raise Conflict(
                f"An earlier run is waiting for an approval. To answer it: {to_answer}", code="session_busy"
            )
        screen = Screen(out if is_watched else err, shows_text=is_watched)
        follower = RunFollower(client, session, screen, functools.partial(_decide, yes=yes))
        result = follower.send(prompt, given(**limits) or None)
    if as_json:
        print_json(result)
    elif result.output_text and not is_watched:
        write(result.output_text)
    for remark in filter(None, (*(warning.message for warning in result.warnings), why_unfinished(result))):
        say(remark, "red" if result.status == "failed" else "yellow")
    if result.status == "waiting":
        say(f"To answer it: {to_answer}\nWith --yes, a run needs no approvals.")
    sys.exit(128 + follower.signal if follower.signal else _exit_status(result))


def _decide(approval: Approval, *, yes: bool) -> Verdict | None:
    if yes and approval.kind != "question":
        return Verdict("allow")
    return ask_user(approval) if can_ask() and err.is_terminal else None


def _exit_status(result: Run) -> int:
    if why_unfinished(result) is None:
        return 0
    return {"failed": FAILED, "waiting": WAITING}.get(result.status, CUT_SHORT)


def _prompt(words: tuple[str, ...]) -> str:
    is_piped = sys.stdin is not None and not sys.stdin.isatty()
    typed = " ".join(word for word in words if word != "-")
    piped = _read_input() if is_piped or "-" in words else ""
    prompt = "\n\n".join(part for part in (typed, piped) if part.strip())
    if not prompt:
        raise click.UsageError("Give a prompt, as an argument or on standard input.")
    return prompt


def _read_input() -> str:
    with suppress(OSError, ValueError):  # it is no file
        if not select.select([sys.stdin], [], [], _QUIET_SECONDS)[0]:
            say("Waiting for standard input. If there is none, add < /dev/null.", "dim")
    data = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if len(data) > _MAX_INPUT_BYTES:
        raise InvalidRequest(
            f"Standard input is over {_MAX_INPUT_BYTES >> 20} MiB. Save it as a file, and name that in the prompt."
        )
    text = decode(data, "replace")
    if "\0" in text:
        raise InvalidRequest("Standard input is not text. Save it as a file, and name that in the prompt.")
    return text.replace("\r\n", "\n").rstrip("\n")
