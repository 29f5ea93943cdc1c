"""`respool show`."""

import click
from rich.text import Text

from respool.cli.lookup import find_session, session_argument, title_of
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import one_line, out, print_json, short_path, when, write
from respool.cli.resets import reset_in_words
from respool.cli.target import ServerTarget
from respool.cli.terminal.transcript import EntryPrinter, read_turns
from respool.client.results import Session


@click.command(epilog=examples("show", "show ses_3f9a --turns 2 --full", "show --entry e412"))
@session_argument
@click.option("-n", "--turns", type=click.IntRange(1), help="Only the last few turns.")
@click.option("--full", is_flag=True, help="With reasoning, the tools' output and the summaries.")
@click.option("--entry", "entry_id", metavar="ENTRY", help="Only this entry, whole.")
@json_option
@targeted
def show(
    target: ServerTarget, name: str | None, turns: int | None, full: bool, entry_id: str | None, as_json: bool
) -> None:
    """Print a session's conversation. By default, that of the latest session in this folder."""
    if entry_id:
        _show_entry(target, entry_id, as_json)
        return
    with target.connect() as client:
        session = find_session(client, name)
        entries = read_turns(client, session.id, turns)
        if full:
            entries.data = [
                client.get_entry(each.id) if each.kind == "tool_result" or each.abridged else each
                for each in entries.data
            ]
    if as_json:
        print_json(session.to_json() | entries.to_json())
        return
    _print_heading(session)
    transcript = EntryPrinter(out, brief=not full)
    transcript.add_all(entries.data)
    transcript.list_open_calls()


def _show_entry(target: ServerTarget, entry_id: str, as_json: bool) -> None:
    with target.connect() as client:
        entry = client.get_entry(entry_id)
    if as_json:
        print_json(entry)
    else:
        calls = (f"{call.name} {call.arguments}" for call in entry.calls)
        write("\n".join(filter(None, (entry.reasoning, entry.text, entry.summary, *calls))))


def _print_heading(session: Session) -> None:
    out.print(title_of(session), style="bold", soft_wrap=True)
    facts = {
        "Session": f"{session.id} ({'archived' if session.archived else session.status})",
        "Key": session.key,
        "Reset": session.reset and reset_in_words(session.reset),
        "Agent": ", ".join(filter(None, (session.agent, session.model))),
        "Folder": session.workspace and short_path(session.workspace),
        "Branch": session.worktree and session.worktree.branch,
        "Used": when(session.updated_at),
        "Resume": session.resume_command,
    }
    for label, value in facts.items():
        if value:
            out.print(Text.assemble((f"{label:<9}", "dim"), one_line(value)), soft_wrap=True)
