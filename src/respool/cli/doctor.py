"""`respool doctor`."""

import os
from dataclasses import asdict, replace
from decimal import Decimal
from typing import Any

import click
from rich.text import Text

from respool.cli.options import examples, json_option, targeted
from respool.cli.output import busy, counted, out, print_json, say, when, write
from respool.cli.target import ServerTarget
from respool.client.calls import given
from respool.client.wording import dollars
from respool.config import Settings
from respool.errors import SetupError
from respool.models.providers import LOCAL
from respool.models.router import Router
from respool.recording.health import Health, check_recording
from respool.store.folder import address_in


@click.command(epilog=examples("doctor", "doctor --rebuild-index", "doctor --model openai/gpt-5.5"))
@click.option("--rebuild-index", is_flag=True, help="First make the search index anew.")
@click.option("-m", "--model", metavar="NAME", help="Check this model instead, with a few small real calls.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 3600),
    help="How long each of those calls may take.  [default: 60]",
)
@json_option
@targeted
def doctor(
    target: ServerTarget, rebuild_index: bool, model: str | None, timeout: int | None, as_json: bool
) -> None:
    """Check the stored data for damage, and show which agents can run and which are recorded.

    It fails only for damage, or if the config or a key asks for a sandbox and there can be none.

    With --model, try text, a tool, an image and the prompt cache on that model. Its provider bills about
    11,000 tokens. It fails if text or tools do not work.
    """
    if model is None and timeout:
        raise click.UsageError("--timeout needs --model.")
    if model is not None and rebuild_index:
        raise click.UsageError("Give --model or --rebuild-index, not both.")
    if model is None:
        is_ok = _check_data(target, rebuild_index, as_json)
    else:
        is_ok = _check_model(target, model, timeout, as_json)
    if not is_ok:
        raise SystemExit(1)


def _check_data(target: ServerTarget, rebuild_index: bool, as_json: bool) -> bool:
    with target.connect() as client, busy("Checking"):
        findings = client.request("POST", "/api/doctor", json={"rebuild_index": rebuild_index})
        agents = client.list_agents().data
    # Hooks belong to this machine, and record into a data folder.
    recordings = [] if target.url else check_recording(target.settings)
    if as_json:
        listed = {"agents": [agent.to_json() for agent in agents], "recording": list(map(asdict, recordings))}
        print_json(findings | listed)
    else:
        for check in findings["checks"]:
            print_check("bad" if check["faults"] else "ok", check["name"], *check["faults"])
        for webhook in findings.get("webhooks", ()):  # an older server lists none
            _print_webhook(webhook)
        if "schedules" in findings:  # an older server has none
            _print_schedules(findings["schedules"])
        for bridge in findings.get("bridges", ()):
            _print_bridge(bridge)
        if "sandbox" in findings:  # an older server has none
            _print_sandbox(findings["sandbox"])
        for agent in agents[1:]:
            name = f"{agent.title} {agent.version or ''}".strip()
            print_check("ok" if agent.ready else "--", name, *filter(None, [agent.advice]))
        for each in recordings:
            _print_recording(each)
    return bool(findings["ok"])


def _check_model(target: ServerTarget, model: str, timeout: int | None, as_json: bool) -> bool:
    if not target.url:
        if address_in(target.settings.data):
            say("A server is running on this data folder, so its keys and settings count.", "dim")
        elif model.startswith(f"{LOCAL}/"):
            target = replace(target, embedded_model=model)
        else:
            _require_provider(target.settings, model)
    with target.connect() as client, busy(f"Checking {model}"):
        report = client.request("POST", "/api/doctor/model", json=given(model=model, timeout_seconds=timeout))
    if as_json:
        print_json(report)
    else:
        _print_model(report)
    return bool(report["ok"])


def _require_provider(settings: Settings, model: str) -> None:
    """A server's advice would be about how to start it, and here there is none."""
    router = Router(settings, os.environ)
    provider = router.route(model).provider
    if provider.key_env and not provider.key:
        raise SetupError(f"Set {provider.key_env} to check {model}.")
    if provider.name == LOCAL and model not in ("default", *router.named_models()):
        raise SetupError(
            f"No provider is set up for {model!r}. Write it as PROVIDER/MODEL, with one of "
            f"{', '.join(router.providers)}, or set RESPOOL_UPSTREAM to the URL of another server."
        )


def _print_model(report: dict[str, Any]) -> None:
    window, cost = report["context_window"], report["cost_usd"]
    facts = {
        "Model": report["model"],
        "Wire": f"{report['wire']}, at {report['url']}" if report["url"] else f"{report['wire']}, embedded",
        "Window": f"{window:,} tokens" if window else "unknown: set `context_window` in the config",
        "Price": "known" if report["has_price"] else "unknown: set `price` in the config",
    }
    write("\n".join(f"{label:8}{fact}" for label, fact in facts.items()) + "\n\n")
    for check in report["checks"]:
        word = {"ok": "ok", "failed": "bad"}.get(check["status"], "--")
        print_check(word, check["name"], check["detail"])
    used = f"{counted(report['calls'], 'call')}, {counted(report['tokens'], 'token')}"
    verdict = "The model is usable." if report["ok"] else "The model is not usable for an agent."
    write(f"\n{verdict} Cost of this check: {dollars(cost and Decimal(cost))} ({used}).")


def print_check(word: str, name: str, *details: str) -> None:
    out.print(Text.assemble((f"{word:4}", {"ok": "green", "bad": "red"}.get(word, "dim")), name))
    for detail in details:
        write(f"    {detail}")


def _print_webhook(webhook: dict[str, Any]) -> None:
    details = []
    if webhook["waiting"]:
        details.append(f"{counted(webhook['waiting'], 'event')} waiting, since {when(webhook['oldest_at'])}.")
    if webhook["error"]:
        details.append(f"Last failure: {webhook['error']}.")
    if not webhook["configured"]:
        details.append("The config no longer has it, so nothing is sent.")
    word = "bad" if webhook["error"] or not webhook["configured"] else "ok"
    print_check(word, f"Webhook {webhook['name']}", *details)


def _print_bridge(bridge: dict[str, Any]) -> None:
    details = []
    if not bridge["running"]:
        details.append(
            bridge["problem"] or "It is not running. `respool serve` or `respool bridge` starts it."
        )
    if bridge["waiting"]:
        details.append(f"{counted(bridge['waiting'], 'answer')} waiting to be delivered.")
    if bridge["pending"]:
        details.append(f"{counted(bridge['pending'], 'sender')} waiting: see `respool bridge pairings`.")
    word = "ok" if bridge["running"] else "bad" if bridge["problem"] else "--"
    print_check(word, f"Bridge {bridge['name']}", *details)


def _print_schedules(schedules: dict[str, Any]) -> None:
    name = f"Schedules ({schedules['active']} active)"
    if schedules["active"] and schedules["fires"]:
        print_check("ok", name)
    elif schedules["active"]:
        print_check("--", name, "Nothing fires them until `respool serve` runs on this data.")
    for schedule_id, trouble in schedules["troubles"].items():
        print_check("bad", f"Schedule {schedule_id}", trouble)


def _print_sandbox(sandbox: dict[str, Any]) -> None:
    if sandbox["problem"] is None:
        print_check("ok", "Sandbox")
        return
    details = [f"There can be none: {sandbox['problem']}"]
    if sandbox["required_by"]:
        details.append(f"Runs are refused where it is asked for, by {', '.join(sandbox['required_by'])}.")
    print_check("--" if sandbox["ok"] else "bad", "Sandbox", *details)


def _print_recording(health: Health) -> None:
    if health.status == "not_installed":
        return
    details = [health.advice] if health.advice else []
    if failure := health.last_failure:
        since = " Hooks have worked since." if failure.is_over else ""
        details.append(f"Last failure, at {when(failure.at)} ({failure.event}): {failure.reason}{since}")
    word = {"enabled": "ok", "not_enabled": "--"}.get(health.status, "bad")
    print_check(word, f"Recording {health.title}", *details)
