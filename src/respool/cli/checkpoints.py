"""`respool checkpoints`."""

import click
from rich.table import Column
from rich.text import Text

from respool.cli.lookup import find_session, session_argument
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import one_line, print_json, print_result, print_table, say, table, when
from respool.cli.target import ServerTarget
from respool.client.results import TimelineRow

_LACKS = {"partial": "(some files)", "failed": "(no files)", "none": "(no files)"}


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
        if as_json:
            print_json(client.list_checkpoints(session.id, inherited=inherited))
            return
        timeline = client.get_timeline(session.id, inherited=inherited)
    rows = table(*(Column(name, no_wrap=True) for name in ("Checkpoint", "Made", "Reason")), "State")
    for row in timeline.data:
        made = when(row.created_at) if row.created_at else ""
        style = None if row.on_path else "dim"
        rows.add_row(Text(row.checkpoint_id or "", "cyan"), made, row.kind, Text(_describe(row)), style=style)
    print_table(rows)
    if timeline.apart:
        say(one_line(timeline.apart), "yellow")
    if timeline.has_more:
        say("Older checkpoints are left out. --json lists more.", "dim")


def _save(target: ServerTarget, name: str | None, label: str, as_json: bool) -> None:
    with target.connect() as client:
        session = find_session(client, name)
        target.admit(client, session)
        made = client.create_checkpoint(session.id, label=label)
    print_result(made, made.id, as_json=as_json)


def _describe(row: TimelineRow) -> str:
    remarks = [row.detail, row.before_id and f"before it: {row.before_id}"]
    words = [
        row.here and "(you are here)",
        row.files_here and "(the files are here)",
        not row.on_path and "(other branch)",
        row.inherited and "(inherited)",
        _LACKS.get(row.files or ""),
        row.label and f"[{row.label}]",
        f"after: {row.title}" if row.kind == "turn" else row.title,
        any(remarks) and f"({'; '.join(filter(None, remarks))})",
    ]
    return one_line(" ".join(word for word in words if isinstance(word, str)))
