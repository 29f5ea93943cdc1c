"""`respool stop`."""

import click

from respool.cli.lookup import session_ids, short_id
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import busy, counted, print_result, say
from respool.cli.run_choice import choose_run
from respool.cli.target import ServerTarget
from respool.errors import Conflict


@click.command(epilog=examples("stop", "stop ses_3f9a"))
@click.argument("name", metavar="[SESSION|RUN]", required=False, shell_complete=session_ids)
@json_option
@targeted
def stop(target: ServerTarget, name: str | None, as_json: bool) -> None:
    """Stop a run and all its processes, wherever it was started. Its changes stay, until `respool rewind`.

    Without an argument it is the run in this folder, or else the only one.
    """
    chosen = choose_run(target, name, waiting=False)
    session_id = short_id(chosen.session.id)
    if chosen.run.recorded and name is None:
        raise Conflict(
            f"The agent of {chosen.label} works in its own terminal, so interrupt it there. "
            f"To end only the record of its turn: respool stop {session_id}{target.flags}",
            code="recorded_run",
        )
    with target.connect() as client, busy("Stopping"):
        run = client.stop_run(chosen.run.id)
        session = client.get_session(run.session_id)
    if run.recorded:
        outcome = f"Ended the record of the turn in {chosen.label}. The agent goes on in its terminal."
    elif run.reason == "withdrawn":
        outcome = f"Withdrew the queued message in {chosen.label}."
    elif run.status == "stopped":
        outcome = f"Stopped {chosen.label}."
    else:
        outcome = f"The run in {chosen.label} ended by itself first: {run.status}."
    print_result(run, outcome, as_json=as_json)
    if session.held:
        held = counted(len(session.queued_run_ids), "queued message")
        say(
            f"On hold: {held}. To send or withdraw: respool chat --session {session_id}{target.flags}, then /held"
        )
