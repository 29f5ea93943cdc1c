"""`respool diff`."""

import click

from respool.cli.lookup import find_session, point_arguments, split_point
from respool.cli.moved_folders import advising_relocation
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import out, print_json, say
from respool.cli.sanitize import visible
from respool.cli.target import ServerTarget
from respool.cli.terminal.patches import print_caveats, print_patches, print_tallies
from respool.cli.terminal.rewind_plan import changes_since, last_changes
from respool.client.results import Diff


@click.command(
    epilog=examples("diff --last", "diff chk_12 --to chk_15 --stat", "diff ses_3f9a --raw | git apply -R")
)
@point_arguments
@click.option("--to", metavar="CHECKPOINT", help="Compare with this, and not with the files now.")
@click.option("--last", is_flag=True, help="Only what the last turn changed.")
@click.option("--stat", is_flag=True, help="List the files, without their patches.")
@click.option("--raw", is_flag=True, help="Leave control characters as they are, for `git apply`.")
@json_option
@targeted
def diff(
    target: ServerTarget,
    name: str | None,
    checkpoint_id: str | None,
    to: str | None,
    last: bool,
    stat: bool,
    raw: bool,
    as_json: bool,
) -> None:
    """Show how the files have changed since a checkpoint. By default, since the session began."""
    name, checkpoint_id = split_point(name, checkpoint_id)
    if last and (checkpoint_id or to):
        raise click.UsageError("--last takes no checkpoint.")
    with target.connect() as client, advising_relocation():
        session = find_session(client, name, checkpoint_id)
        target.admit(client, session)
        changes = (
            last_changes(client, session.id) if last else changes_since(client, session.id, checkpoint_id, to)
        )
    if as_json:
        print_json(changes)
    elif stat:
        print_tallies(changes)
    elif out.is_terminal:
        print_patches(changes)
    else:
        _write_patch(changes, raw)


def _write_patch(changes: Diff, raw: bool) -> None:
    """Write the patch to a pipe. Control characters are shown unless `raw`: a pipe may end in a terminal."""
    patch = "".join(file.patch or "" for file in changes.data)
    shown = patch if raw else visible(patch)
    click.echo(shown.encode(errors="replace"), nl=False)
    if shown != patch:
        say(
            "Control characters are shown as symbols, so this patch will not apply. Pass --raw to keep them.",
            "yellow",
        )
    print_caveats(changes)
