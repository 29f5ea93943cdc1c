"""`respool allowed`."""

import click

from respool.cli.options import examples, json_option, targeted
from respool.cli.output import print_json
from respool.cli.target import ServerTarget
from respool.cli.terminal.approvals import print_grants


@click.command(epilog=examples("allowed", "allowed --revoke 3"))
@click.option(
    "--revoke", "revoked", metavar="ID", type=int, multiple=True, help="Have this asked about again."
)
@json_option
@targeted
def allowed(target: ServerTarget, revoked: tuple[int, ...], as_json: bool) -> None:
    """List the calls that are always allowed in a project, or take one back."""
    with target.connect() as client:
        for grant_id in revoked:
            client.revoke_grant(grant_id)
        grants = client.list_grants()
    if as_json:
        print_json(grants)
    else:
        print_grants(grants.data)
