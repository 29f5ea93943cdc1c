"""`respool compact`."""

import click

from respool.cli.lookup import find_session, session_argument, short_id
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import busy, print_json, say, write
from respool.cli.target import ServerTarget
from respool.client.wording import describe_compaction


@click.command(epilog=examples("compact --dry-run", "compact ses_3f9a --focus 'the database schema'"))
@session_argument
@click.option("--focus", metavar="TEXT", help="What the summary must keep. Not for Codex or OpenCode.")
@click.option("--rotate", is_flag=True, help="Go on in a new session, which takes over the key.")
@click.option("--dry-run", is_flag=True, help="Call no model, and forecast the result.")
@json_option
@targeted
def compact(
    target: ServerTarget, name: str | None, focus: str | None, rotate: bool, dry_run: bool, as_json: bool
) -> None:
    """Merge a session's older turns into a summary, so that its context is smaller. No history is lost."""
    with target.connect() as client:
        session = find_session(client, name)
        target.admit(client, session)
        with busy("Compacting"):
            done = client.compact(session.id, focus=focus, rotate=rotate, dry_run=dry_run)
    if as_json:
        print_json(done)
        return
    write(describe_compaction(done, is_forecast=dry_run))
    if done.session_id != session.id:
        write(f"The conversation goes on in {done.session_id}.")
    elif done.entry_id:
        undo = f"respool rewind {short_id(session.id)} {done.checkpoint_id} --scope conversation"
        say(f"To undo this: {undo}{target.flags}", "dim")
