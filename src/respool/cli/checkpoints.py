"""`respool checkpoints`."""

import click
from rich.table import Column
from rich.text import Text

from respool.cli.lookup import find_session, session_argument
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import one_line, print_json, print_result, print_table, say, table, when
from respool.cli.target import ServerTarget
from respool.client.results import Checkpoint


@click.command(epilog=examples("checkpoints", "checkpoints ses_3f9a --save 'before the refactoring'"))
@session_argument
@click.option(
    "--save", "label", metavar="LABEL", help="Make a checkpoint now, with this label, and print its id."
)
@click.option("--inherited", is_flag=True, help="Also those of the history that it was forked with.")
@json_option
@targeted
def checkpoints(
    target: ServerTarget, name: str | None, label: str | None, inherited: bool, as_json: bool
) -> None:
    """List the points that a session can go back to, oldest first. By default, the latest session in this folder."""
    if label is not None:
        _save(target, name, label, as_json)
        return
    with target.connect() as client:
        session = find_session(client, name)
        page = client.list_checkpoints(session.id, inherited=inherited)
    if as_json:
        print_json(page)
        return
    rows = table(*(Column(name, no_wrap=True) for name in ("Checkpoint", "Made", "Reason")), "State")
    for each in page.data:
        state = Text(_describe(each, has_files=bool(session.workspace)), no_wrap=True)
        style = None if each.on_path else "dim"
        rows.add_row(Text(each.id, "cyan"), when(each.created_at), each.reason, state, style=style)
    print_table(rows)
    if page.has_more:
        say(f"These are the latest {len(page.data):,}.", "dim")


def _save(target: ServerTarget, name: str | None, label: str, as_json: bool) -> None:
    with target.connect() as client:
        session = find_session(client, name)
        target.admit(client, session)
        made = client.create_checkpoint(session.id, label=label)
    print_result(made, made.id, as_json=as_json)


def _describe(checkpoint: Checkpoint, *, has_files: bool) -> str:
    snapshot = checkpoint.snapshot.status if checkpoint.snapshot else "gone"
    words = [] if checkpoint.on_path else ["(other branch)"]
    if has_files and snapshot != "whole":
        words.append("(some files)" if snapshot == "partial" else "(no files)")
    if checkpoint.label:
        words.append(f"[{checkpoint.label}]")
    if checkpoint.prompt:
        words.append(f"after: {checkpoint.prompt}")
    elif not checkpoint.entry_id:
        words.append("the beginning")
    return one_line(" ".join(words))
