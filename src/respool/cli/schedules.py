"""`respool schedules`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from respool.cli.keys import ListingGroup
from respool.cli.local_zone import local_zone
from respool.cli.lookup import find_session, short_id
from respool.cli.options import (
    examples,
    json_option,
    sandbox_option,
    stacked,
    targeted,
    user_option,
    yes_option,
)
from respool.cli.output import (
    confirm,
    one_line,
    print_json,
    print_result,
    print_table,
    say,
    table,
    when,
    write,
)
from respool.cli.target import ServerTarget
from respool.client import Client
from respool.client.calls import given
from respool.client.schedule_routes import Firing, Schedule
from respool.errors import InvalidRequest, NotFound
from respool.text import one_line as cut

_OF_A_FRESH_SESSION = ("agent", "model", "workspace", "approval", "sandbox", "user", "instructions")
_OF_THE_LIMITS = {
    "max_steps": "steps",
    "max_seconds": "seconds",
    "max_tokens": "tokens",
    "max_usd": "cost_usd",
}

_schedule_argument = click.argument("typed", metavar="SCHEDULE")
_field_options = stacked(
    click.option("--cron", metavar="FIELDS", help="When it repeats, such as '30 9 * * MON-FRI'."),
    click.option("--at", metavar="TIME", help="One time, such as 2030-01-31T09:00."),
    click.option("--tz", metavar="ZONE", help="Such as Europe/Lisbon. At first it is this machine's."),
    click.option("--name", metavar="NAME", help="Your own name for it, and the title of its sessions."),
    click.option("-s", "--session", metavar="SESSION", help="Send to this session, and not to fresh ones."),
    click.option("--agent", metavar="NAME", help="The agent of its fresh sessions."),
    click.option("-m", "--model", metavar="NAME", help="Their model."),
    click.option("-w", "--workspace", metavar="DIR", help="Their folder. At first it is the current one."),
    click.option("--no-workspace", is_flag=True, help="They get no files and no shell."),
    click.option(
        "--approval",
        type=click.Choice(["ask", "auto"], case_sensitive=False),
        help="Whether they wait for you before they write or run anything. At first they do.",
    ),
    sandbox_option(help="Their sandbox."),
    user_option(help="The end user that they are for."),
    click.option("--instructions", metavar="TEXT", help="Their instructions."),
    click.option("--check", metavar="COMMAND", help="Call the model only if this exits with 0."),
    click.option("--deliver", metavar="CHAT", help="Where answers go: BRIDGE:direct|group:ID[:thread:ID]."),
    click.option(
        "--webhook", metavar="NAME", help="A webhook in the server's config, which gets its events."
    ),
    click.option("--max-steps", type=int, metavar="COUNT", help="Each run's limit on the model's answers."),
    click.option("--max-seconds", type=float, metavar="SECONDS", help="Each run's limit on time."),
    click.option("--max-tokens", type=int, metavar="COUNT", help="Each run's limit on tokens."),
    click.option("--max-usd", metavar="AMOUNT", help="Each run's limit on cost."),
)


@click.group(
    cls=ListingGroup,
    epilog=examples(
        "schedules",
        "schedules create 'Sum up the new commits.' --cron '0 9 * * MON-FRI' --name commits",
        "schedules show commits",
    ),
)
def schedules() -> None:
    """Input that is sent at set times, while `respool serve` runs. SCHEDULE is a name, or the start of an id."""


@schedules.command("list")
@json_option
@targeted
def list_(target: ServerTarget, as_json: bool) -> None:
    """List the schedules. Their next times are in this machine's zone."""
    with target.connect() as client:
        found = list(client.every(client.list_schedules()))
    if as_json:
        print_json({"data": [each.to_json() for each in found], "has_more": False})
    elif found:
        rows = table("Id", "Name", "When", "Next", "Last")
        for each in found:
            last = each.last_firing.outcome if each.last_firing else ""
            rows.add_row(short_id(each.id), _label(each), each.when, _next(each), last)
        print_table(rows)
    else:
        say("There are no schedules. `respool schedules create` makes one.")
    _warn(found)


@schedules.command(
    epilog=examples(
        "schedules create 'Sum up the new commits.' --cron '0 9 * * MON-FRI'",
        "schedules create 'Find out why.' --cron @hourly --check '! make test' --approval auto --sandbox workspace",
        "schedules create 'Remind me to call Ann.' --at 2030-01-31T09:00 --deliver telegram:direct:12345",
    )
)
@click.argument("input")
@_field_options
@click.option("--paused", is_flag=True, help="It does not fire until it is resumed.")
@json_option
@targeted
def create(target: ServerTarget, input: str, paused: bool, as_json: bool, **flags: Any) -> None:
    """Make a schedule. Each time gets a fresh session in this folder, unless --session names one."""
    if (flags["cron"] is None) == (flags["at"] is None):
        raise click.UsageError("Give --cron for a schedule that repeats, or --at for one time.")
    if target.is_on_this_machine and flags["session"] is None and not flags["no_workspace"]:
        flags["workspace"] = flags["workspace"] or "."
    with target.connect() as client:
        fields: dict[str, Any] = {"tz": local_zone()} | _fields(target, client, flags, None)
        schedule = client.create_schedule(input, paused=paused, **fields)
    _report("Created", schedule, as_json)
    if schedule.session and schedule.session.get("workspace") and "approval" not in schedule.session:
        say("Its runs wait for you before they write or run anything. With --approval auto they do not.")


@schedules.command()
@_schedule_argument
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=10, help="How many firings to show.")
@json_option
@targeted
def show(target: ServerTarget, typed: str, limit: int, as_json: bool) -> None:
    """Show a schedule and its last firings."""
    with target.connect() as client:
        schedule = _find(client, typed)
        firings = client.list_firings(schedule.id, limit=limit).data
    if as_json:
        print_json(schedule.to_json() | {"firings": [each.to_json() for each in firings]})
        return
    facts = {
        "Id": schedule.id,
        "Name": schedule.name,
        "When": schedule.when,
        "Next": _next(schedule),
        "Session": schedule.session_id or f"a fresh one each time {_pairs(schedule.session)}",
        "Key": schedule.key,
        "Check": schedule.check,
        "Limits": _pairs(schedule.limits),
        "Chat": _pairs(schedule.deliver),
        "Webhook": schedule.webhook,
        "Input": schedule.input,
    }
    write("\n".join(f"{name:9}{value}".rstrip() for name, value in facts.items() if value))
    if firings:
        rows = table("Due", "Outcome", "Session", "Detail")
        for each in firings:
            rows.add_row(
                when(each.due_at), each.outcome, short_id(each.session_id or ""), one_line(each.detail or "")
            )
        write("\n")
        print_table(rows)
    _warn([schedule])


@schedules.command(epilog=examples("schedules change commits --cron '0 8 * * *' --check ''"))
@_schedule_argument
@click.option("--input", metavar="TEXT", help="What it sends.")
@_field_options
@json_option
@targeted
def change(target: ServerTarget, typed: str, as_json: bool, **flags: Any) -> None:
    """Replace what is given, and keep the rest. An empty value clears a setting."""
    with target.connect() as client:
        schedule = _find(client, typed)
        schedule = client.update_schedule(schedule.id, **_fields(target, client, flags, schedule))
    _report("Changed", schedule, as_json)


def _pausing(verb: str, *, paused: bool) -> Callable[..., None]:
    @_schedule_argument
    @json_option
    @targeted
    def command(target: ServerTarget, typed: str, as_json: bool) -> None:
        with target.connect() as client:
            schedule = client.update_schedule(_find(client, typed).id, paused=paused)
        _report(verb, schedule, as_json)

    return command


schedules.command("pause", help="Fire no more until it is resumed.")(_pausing("Paused", paused=True))
schedules.command("resume", help="Go on from now. What it missed does not fire.")(
    _pausing("Resumed", paused=False)
)


@schedules.command()
@_schedule_argument
@json_option
@targeted
def run(target: ServerTarget, typed: str, as_json: bool) -> None:
    """Fire a schedule now, also without `respool serve`. This waits for its check, and not for its run."""
    with target.connect(for_runs=True) as client:
        schedule = _find(client, typed)
        if schedule.session_id:
            target.admit(client, client.get_session(schedule.session_id))
        elif schedule.session:
            target.admit_folders(
                client, [schedule.session["workspace"]] if "workspace" in schedule.session else []
            )
        firing = client.run_schedule(schedule.id)
    print_result(firing, _fired(firing), as_json=as_json)
    if firing.session_id and not as_json:
        say(f"To read it: respool show {short_id(firing.session_id)}{target.flags}")


@schedules.command()
@_schedule_argument
@yes_option
@json_option
@targeted
def delete(target: ServerTarget, typed: str, yes: bool, as_json: bool) -> None:
    """Delete a schedule. Its sessions stay."""
    with target.connect() as client:
        schedule = _find(client, typed)
    confirm(f"Delete the schedule {short_id(schedule.id)} ({_label(schedule)})?", yes=yes)
    with target.connect() as client:
        deleted = client.delete_schedule(schedule.id)
    print_result(deleted, f"Deleted {short_id(schedule.id)}.", as_json=as_json)


def _find(client: Client, typed: str) -> Schedule:
    start = typed.strip().lower().removeprefix("sch_")
    if not start:  # an unset shell variable must not pick a schedule
        raise InvalidRequest("The schedule's id is empty.")
    every = list(client.every(client.list_schedules(limit=200)))
    found = [each for each in every if each.name == typed]
    found = found or [each for each in every if each.id.startswith(f"sch_{start}")]
    if not found:
        message = (
            f"No schedule has the name {typed}, or an id that begins so. `respool schedules` lists them."
        )
        raise NotFound(message, code="schedule_not_found")
    if len(found) > 1:
        ids = ", ".join(short_id(each.id) for each in found[:5])
        raise InvalidRequest(f"{typed} fits several schedules, such as {ids}.", code="ambiguous_id")
    return found[0]


def _fields(
    target: ServerTarget, client: Client, flags: dict[str, Any], old: Schedule | None
) -> dict[str, Any]:
    """The body that the flags stand for. Limits and a fresh session's settings are added to those of `old`."""
    flags = given(**flags)
    fields: dict[str, Any] = {name: flags[name] for name in ("input", "cron", "at", "tz") if name in flags}
    fields |= {name: flags[name] or None for name in ("name", "check", "webhook") if name in flags}
    if "deliver" in flags:
        fields["deliver"] = _chat(flags["deliver"]) if flags["deliver"] else None
    if limits := {name: flags[flag] for flag, name in _OF_THE_LIMITS.items() if flag in flags}:
        fields["limits"] = ((old and old.limits) or {}) | limits
    fresh: dict[str, Any] = {name: flags[name] or None for name in _OF_A_FRESH_SESSION if name in flags}
    if flags["no_workspace"]:
        if fresh.get("workspace"):
            raise click.UsageError("Give --workspace or --no-workspace, not both.")
        fresh["workspace"] = None
    if "session" in flags:
        if fresh:
            raise click.UsageError(
                f"--{next(iter(fresh))} is for fresh sessions. With --session, that one's counts."
            )
        fields["session_id"] = find_session(client, flags["session"]).id
    elif fresh:
        if fresh.get("workspace") and target.is_on_this_machine:
            fresh["workspace"] = str(Path(fresh["workspace"]).resolve())
            target.grant(client, fresh["workspace"])
        fields["session"] = given(**((old and old.session) or {}) | fresh)
    return fields


def _chat(typed: str) -> dict[str, str]:
    match typed.strip().split(":"):
        case [bridge, kind, chat]:
            return {"bridge": bridge.lower(), "kind": kind.lower(), "chat": chat}
        case [bridge, kind, chat, "thread", thread]:
            return {"bridge": bridge.lower(), "kind": kind.lower(), "chat": chat, "thread": thread}
    raise click.BadParameter(
        "name a chat as telegram:direct:ID or slack:group:ID:thread:ID", param_hint="--deliver"
    )


def _report(verb: str, schedule: Schedule, as_json: bool) -> None:
    coming = f" Next, on this machine's clock: {when(schedule.next_at)}." if schedule.next_at else ""
    print_result(schedule, f"{verb} {short_id(schedule.id)}: {schedule.when}.{coming}", as_json=as_json)
    _warn([schedule])


def _warn(some: list[Schedule]) -> None:
    for each in some:
        if each.trouble:
            say(f"{short_id(each.id)}: {each.trouble}", "yellow")
    for message in dict.fromkeys(warning.message for each in some for warning in each.warnings):
        say(message, "yellow")


def _fired(firing: Firing) -> str:
    return f"Started {firing.run_id}." if firing.run_id else f"No run was started. {firing.detail}"


def _label(schedule: Schedule) -> str:
    return one_line(cut(schedule.name or schedule.input, 40))


def _next(schedule: Schedule) -> str:
    if schedule.next_at:
        return when(schedule.next_at)
    return "paused" if schedule.paused else "finished"


def _pairs(settings: dict[str, Any] | None) -> str:
    return one_line(" ".join(f"{name}={value}" for name, value in (settings or {}).items() if value))
