"""`respool run`."""

import math
import select
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import click

from respool.cli.attempts import attempt_json, fetch_results, open_attempts
from respool.cli.attention import notify
from respool.cli.elsewhere import unless_settled
from respool.cli.lookup import short_id
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import busy, err, one_line, out, print_json, say, short_path, write
from respool.cli.session_choice import SessionChoice, choice_options, discard_if_unused
from respool.cli.target import ServerTarget
from respool.cli.terminal.approvals import Verdict, ask_user
from respool.cli.terminal.comparison import print_comparison, print_next_steps
from respool.cli.terminal.follower import RunFollower, why_unfinished
from respool.cli.terminal.keyboard import can_ask
from respool.cli.terminal.parallel_runs import ParallelRuns
from respool.cli.terminal.screen import Screen
from respool.client import ApiError, Client
from respool.client.calls import given
from respool.client.results import Approval, Run, Session
from respool.errors import Conflict, InvalidRequest
from respool.text import decode

FAILED, WAITING, CUT_SHORT = 1, 3, 4

_MAX_INPUT_BYTES = 32 * 2**20
_QUIET_SECONDS = 3
_TITLE = "respool run"
_STAY_INSIDE = (
    "Nobody is there to allow a command outside the sandbox. Go on inside it, or say what is needed."
)


@dataclass(slots=True)
class _User:
    """The person who started the run: what they answer, and when they are called back to the terminal."""

    yes: bool
    notify_after: int
    last_seen: float = field(default_factory=time.monotonic)

    def decide(
        self, client: Client, session: Session, approval: Approval, asker: str | None = None
    ) -> Verdict | None:
        # Whoever turned the questions off may have left, and a terminal would wait for them for ever.
        if approval.leaves_sandbox and (self.yes or session.approval == "auto"):
            command = one_line(approval.command or approval.name)
            say(f"Denied a command outside the sandbox, which only a person can allow: {command}", "yellow")
            return Verdict("deny", _STAY_INSIDE)
        if approval.needs_person and (self.yes or session.approval == "auto"):
            say(f"Denied a call of {approval.name}, which only a person can allow.", "yellow")
            return Verdict("deny", "Only a person can allow this, and nobody is being asked.")
        if self.yes and approval.kind != "question":
            return Verdict("allow")
        if not (can_ask() and err.is_terminal):
            return None
        news = f"Waits for you: {approval.command or approval.text or approval.name}"
        reminder = threading.Timer(self._seconds_until_away(), notify, (_TITLE, news))
        reminder.start()
        try:
            with unless_settled(client, session.id, approval.call_id):
                verdict = ask_user(approval, asker)
        finally:
            reminder.cancel()
        self.last_seen = time.monotonic()
        return verdict

    def tell_if_away(self, news: str) -> None:
        if not self._seconds_until_away():
            notify(_TITLE, news)

    def _seconds_until_away(self) -> float:
        return max(0, self.last_seen + self.notify_after - time.monotonic())


@click.command(
    epilog=examples(
        "run 'Why does the build fail?'",
        "run --yes --max-cost 0.50 'Fix the failing test'",
        "run --yes --sandbox workspace 'Update the dependencies'",
        "run --agent pi --agent codex 'Speed up the parser'",
        "run --json 'Review this patch' < change.patch",
    )
)
@click.argument("words", metavar="[PROMPT]", nargs=-1)
@click.option(
    "--agent",
    "agents",
    metavar="NAME",
    multiple=True,
    help="builtin, pi, codex, opencode, claude or an ACP agent. Give several to compare them.  [default: builtin]",
)
@choice_options
@click.option(
    "-y",
    "--yes",
    is_flag=True,
    help="Allow every call that this run asks about, but none outside its sandbox.",
)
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
@click.option(
    "--notify-after",
    metavar="SECONDS",
    type=click.IntRange(0, 86_400),
    default=20,
    show_default=True,
    help="Notify you that the run waits or has ended, once this long has passed since you last answered.",
)
@json_option
@targeted
def run(
    target: ServerTarget,
    choice: SessionChoice,
    words: tuple[str, ...],
    agents: tuple[str, ...],
    yes: bool,
    notify_after: int,
    as_json: bool,
    **limits: float | None,
) -> None:
    """Give an agent one prompt, and print its answer. Standard input is added to the prompt.

    With more than one --agent, all work at once, each in a git worktree of its own. Their answers, diffs, time
    and cost are then shown side by side. This folder stays as it is until you `respool merge` one.

    \b
    Exit status:
      0    the run completed
      1    it failed, or could not be started
      2    the command line is wrong
      3    it waits for an approval, and there is no terminal to ask at
      4    it was cut short: by a limit, a stop or the server's end; or it is on hold
      130  Ctrl-C stopped it
    """
    if not all(math.isfinite(limit) for limit in limits.values() if limit):
        raise click.UsageError("A limit must be a finite number.")
    prompt = _prompt(words)
    user = _User(yes, notify_after)
    if len(agents) > 1:
        sys.exit(_compare(target, choice, agents, prompt, given(**limits) or None, user, as_json=as_json))
    choice = replace(choice, agent=agents[0] if agents else None)
    is_watched = out.is_terminal and not as_json
    with target.connect(for_runs=True) as client:
        session = choice.open(target, client)
        if session.status == "waiting":
            to_answer = f"respool chat --session {short_id(session.id)}{target.flags}"
            raise Conflict(
                f"An earlier run is waiting for an approval. To answer it: {to_answer}", code="session_busy"
            )
        choice.mention_sandbox(session)
        screen = Screen(out if is_watched else err, shows_text=is_watched)
        follower = RunFollower(
            client, session, screen, lambda approval: user.decide(client, session, approval)
        )
        try:
            result = follower.send(prompt, given(**limits) or None)
        except ApiError:
            if choice.is_new and follower.run_id is None:
                with suppress(ApiError):  # the first error says more
                    discard_if_unused(client, session)
            raise
    if not follower.signal:
        user.tell_if_away(why_unfinished(result) or result.output_text or "Done.")
    if as_json:
        print_json(result)
    elif result.output_text and not is_watched:
        write(result.output_text)
    _print_remarks(result, target)
    sys.exit(128 + follower.signal if follower.signal else _exit_status(result))


def _print_remarks(result: Run, target: ServerTarget) -> None:
    for remark in filter(None, (*(warning.message for warning in result.warnings), why_unfinished(result))):
        say(remark, "red" if result.status == "failed" else "yellow")
    place = f"{short_id(result.session_id)}{target.flags}"
    if result.status == "waiting":
        say(f"To answer it: respool chat --session {place}")
        say(f"Or, without a chat: respool approve {place}")
        if not any(each.leaves_sandbox or each.needs_person for each in result.pending_approvals):
            say("With --yes, a run needs no approvals.")
    if result.held:
        say(f"To send or withdraw it: respool chat --session {place}, and then /held")


def _compare(
    target: ServerTarget,
    choice: SessionChoice,
    agents: tuple[str, ...],
    prompt: str,
    limits: dict[str, Any] | None,
    user: _User,
    *,
    as_json: bool,
) -> int:
    """Give each agent the prompt, and print the results. Returns the exit status."""
    with target.connect(for_runs=True) as client:
        with busy("Making a worktree for each agent"):
            parent, attempts = open_attempts(target, client, choice, agents, prompt)
        for attempt in attempts:
            place = short_path(attempt.session.workspace or "")
            say(f"{attempt.label} works in {place} ({short_id(attempt.session.id)}).", "dim")
        choice.mention_sandbox(attempts[0].session)  # all have the same approval and sandbox
        sessions = {attempt.label: attempt.session for attempt in attempts}
        runs = ParallelRuns(
            client, attempts, lambda approval, label: user.decide(client, sessions[label], approval, label)
        )
        runs.send(prompt, limits)
        for attempt in attempts:
            fetch_results(client, attempt)
    if not runs.signal:
        user.tell_if_away(
            ", ".join(f"{each.label}: {each.run.status if each.run else 'failed'}" for each in attempts)
        )
    if as_json:
        print_json({"session_id": parent.id, "data": [attempt_json(attempt) for attempt in attempts]})
    else:
        print_comparison(attempts)
    print_next_steps(attempts, target.flags)
    statuses = [_exit_status(each.run) if each.run and not each.error else FAILED for each in attempts]
    return 128 + runs.signal if runs.signal else min(filter(None, statuses), default=0)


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
