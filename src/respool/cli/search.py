"""`respool search`."""

import click
from rich.text import Text

from respool.cli.lookup import find_session, session_option, short_id
from respool.cli.options import examples, json_option, targeted, user_option
from respool.cli.output import out, print_json, say, when
from respool.cli.target import ServerTarget
from respool.client.results import Hit


@click.command(epilog=examples("search flaky test", "search '\"connection reset\"' --session ses_3f9a"))
@click.argument("words", nargs=-1, required=True)
@session_option(help="Search only this session.")
@user_option(help="Search only this end user's sessions.")
@click.option(
    "-n", "--limit", type=click.IntRange(1, 200), default=20, show_default=True, help="The most hits."
)
@click.option("--before", metavar="ENTRY", help="Go on where an earlier search ended.")
@json_option
@targeted
def search(
    target: ServerTarget,
    words: tuple[str, ...],
    name: str | None,
    user: str | None,
    limit: int,
    before: str | None,
    as_json: bool,
) -> None:
    """Find the messages, tool calls and results that hold all the WORDS, newest first.

    Double quotes make a phrase.
    """
    query = " ".join(words)
    with target.connect() as client:
        session_id = None if name is None else find_session(client, name).id
        hits = client.search(query, session=session_id, user=user, limit=limit, before=before)
    if as_json:
        print_json(hits)
        return
    for hit in hits.data:
        _print_hit(hit)
    if hits.has_more:
        say(f"There may be more: add --before {hits.next_before}.", "dim")
    elif not hits.data:
        say("Nothing was found.")


def _print_hit(hit: Hit) -> None:
    place = f"{hit.entry_id} {hit.kind.replace('_', ' ')}, {when(hit.created_at)}"
    title = " ".join((hit.title or "Untitled").split())
    out.print(
        Text.assemble((short_id(hit.session_id), "cyan"), "  ", (title, "bold"), "  ", (place, "dim")),
        soft_wrap=True,
    )
    snippet = Text(hit.snippet)
    for start, end in hit.marks or ():
        snippet.stylize("bold yellow", start, end)
    out.print(Text.assemble("  ", snippet), soft_wrap=True)
