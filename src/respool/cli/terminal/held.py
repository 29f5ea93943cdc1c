"""The messages that are on hold in a chat's session."""

from respool.cli.output import counted
from respool.client import Client
from respool.client.results import Run


def held_runs(client: Client, session_id: str) -> list[Run]:
    queued = map(client.get_run, client.get_session(session_id).queued_run_ids)
    return [run for run in queued if run.held]


def held_facts(client: Client, session_id: str) -> list[str]:
    count = len(held_runs(client, session_id))
    return [f"{counted(count, 'message')} on hold (/held)"] if count else []
