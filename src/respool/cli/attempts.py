"""One task for several agents: a worktree for each, and what each made of it."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from respool.cli.output import one_line
from respool.cli.session_choice import SessionChoice
from respool.cli.target import ServerTarget
from respool.cli.terminal.parallel_runs import Attempt
from respool.client import ApiError, Client
from respool.client.results import Session
from respool.errors import InvalidRequest

_TITLE_LENGTH = 80


def open_attempts(
    target: ServerTarget, client: Client, choice: SessionChoice, agents: Sequence[str], prompt: str
) -> tuple[Session, list[Attempt]]:
    """The chosen session, and a worktree fork of it for each agent. If one cannot be made, none stays."""
    title = one_line(prompt[:1000])[:_TITLE_LENGTH]
    with ExitStack() as undo:
        if choice.is_new:
            parent = replace(choice, agent=agents[0]).open(target, client)
            undo.callback(_discard, client, parent)
            parent = client.update_session(parent.id, title=title)
        else:
            parent = replace(choice, model=None, approval=None, sandbox=None).open(target, client)
        if not parent.workspace:
            raise InvalidRequest(
                "Several agents need a folder to make their worktrees of, and the session has none."
            )
        attempts = []
        for agent, label in zip(agents, _labels(agents), strict=True):
            fork = client.fork(
                parent.id, agent=agent, model=choice.model, title=title, worktree=True, sandbox=choice.sandbox
            )
            undo.callback(_discard, client, fork)
            if choice.approval not in (None, fork.approval):
                fork = client.update_session(fork.id, approval=choice.approval or "ask")
            attempts.append(Attempt(label, fork))
        undo.pop_all()
    return parent, attempts


def fetch_results(client: Client, attempt: Attempt) -> None:
    """Add an attempt's usage and diff. What cannot be fetched stays unknown, so that the others are still shown."""
    if attempt.run is None or attempt.error:
        return
    with suppress(ApiError):
        attempt.session = client.get_session(attempt.session.id)
        attempt.usage = client.get_usage(session=attempt.session.id).total
        attempt.diff = client.diff_run(attempt.run.id)


def attempt_json(attempt: Attempt) -> dict[str, Any]:
    bodies = {"session": attempt.session, "run": attempt.run, "diff": attempt.diff, "usage": attempt.usage}
    error = attempt.error and {"code": attempt.error.code, "message": attempt.error.message}
    return {
        "agent": attempt.session.agent,
        **{name: body and body.to_json() for name, body in bodies.items()},
        "seconds": attempt.seconds,
        "error": error,
    }


def _labels(agents: Sequence[str]) -> list[str]:
    """An agent that is named more than once gets a number each time."""
    return [
        f"{agent} {agents[: index + 1].count(agent)}" if agents.count(agent) > 1 else agent
        for index, agent in enumerate(agents)
    ]


def _discard(client: Client, session: Session) -> None:
    with suppress(ApiError):  # the failure that led here is the one to report
        client.delete_session(session.id)
