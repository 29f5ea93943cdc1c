"""`respool approve`."""

import textwrap
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import click

from respool.cli.elsewhere import unless_settled
from respool.cli.lookup import session_ids
from respool.cli.options import examples, json_option, targeted
from respool.cli.output import err, one_line, print_json, print_result, say, short_path, write
from respool.cli.run_choice import RunChoice, choose_run
from respool.cli.target import ServerTarget
from respool.cli.terminal.approvals import Verdict, answered, ask_user
from respool.cli.terminal.keyboard import can_ask
from respool.cli.terminal.previews import until_current
from respool.cli.terminal.tool_calls import details
from respool.client import Client
from respool.client.results import Approval, Run
from respool.errors import Conflict, InvalidRequest


@dataclass(frozen=True, slots=True)
class _Flags:
    """The answer that the command line gives, if any."""

    yes: bool
    always: bool
    project: bool
    deny: bool
    reason: str | None
    answer: str | None
    outside_sandbox: bool
    plan: str | None

    def __post_init__(self) -> None:
        if sum((self.allows, self.denies, self.answer is not None)) > 1:
            raise click.UsageError("Give one answer: allow it, --deny it, or --answer it.")
        if self.answer is not None and not self.answer.strip():
            raise click.UsageError("--answer is empty.")

    @property
    def allows(self) -> bool:
        return self.yes or self.always or self.project or self.outside_sandbox

    @property
    def denies(self) -> bool:
        return self.deny or self.reason is not None

    @property
    def are_given(self) -> bool:
        return self.allows or self.denies or self.answer is not None

    def verdict(self, approval: Approval) -> Verdict:
        """Raises if the flags do not fit this kind of approval."""
        if self.denies:
            return Verdict("deny", self.reason or None)
        if approval.kind == "question":
            if self.answer is None:
                raise InvalidRequest("The agent asks a question. Give --answer TEXT, or --deny.")
            return answered(approval, self.answer)
        if self.answer is not None:
            raise InvalidRequest("The agent asks no question. Give --yes, or --deny with a --reason.")
        if approval.leaves_sandbox and not (self.outside_sandbox and self.plan):
            raise InvalidRequest(
                "This command would run outside the sandbox. Answer at a terminal, or read it with --dry-run "
                "and then give --outside-sandbox with its --plan."
            )
        always = self.always or self.project
        if always and not approval.always_allows:
            raise InvalidRequest("This can only be allowed once. Give --yes.")
        return Verdict("allow", always=always, scope="project" if self.project else None)


@click.command(
    epilog=examples(
        "approve",
        "approve ses_3f9a --deny --reason 'Use the staging database'",
        "approve --dry-run --json",
        "approve --yes --plan PLAN --wait",
    )
)
@click.argument("name", metavar="[SESSION|RUN]", required=False, shell_complete=session_ids)
@click.option("-y", "--yes", is_flag=True, help="Allow the call, or accept the agent's plan, without asking.")
@click.option("--always", is_flag=True, help="Allow it, and calls like it for the rest of the session.")
@click.option("--project", is_flag=True, help="As --always, and in this folder's later sessions too.")
@click.option("--deny", is_flag=True, help="Deny it. The run goes on.")
@click.option("--reason", metavar="TEXT", help="Deny it, and tell the agent why or what to do instead.")
@click.option("--answer", metavar="TEXT", help="Answer a question, in words or with a choice's number.")
@click.option("--outside-sandbox", is_flag=True, help="Allow a command to leave the sandbox. Needs --plan.")
@click.option("--plan", metavar="PLAN", help="From --dry-run. Answer only if it is still what that showed.")
@click.option("--call", "call_id", metavar="ID", help="The call to answer, if the run waits for several.")
@click.option("--dry-run", is_flag=True, help="Only show what the run waits for.")
@click.option("--wait", is_flag=True, help="Return once the run has ended or waits again.")
@json_option
@targeted
def approve(
    target: ServerTarget,
    name: str | None,
    call_id: str | None,
    dry_run: bool,
    wait: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Show what a run waits for, and answer it: a command, a change to files, a plan or a question.

    Without an argument it is the run that waits in this folder, or else the only one.
    """
    flags = _Flags(**given)
    chosen = choose_run(target, name, waiting=True)
    is_asking = not flags.are_given and can_ask() and err.is_terminal
    pending = _pending(chosen.run, call_id, may_be_first=is_asking)
    if dry_run or not (is_asking or flags.are_given):
        _show_only(target, chosen, pending, is_dry_run=dry_run, as_json=as_json)
        return
    verdict = None if is_asking else flags.verdict(pending)
    # Only now is a server needed, for the run to go on in.
    with target.connect(for_runs=True) as client:
        target.admit(client, chosen.session)
        say(_heading(chosen), "dim")
        answer = partial(_show_and_answer, client, chosen.run, pending.call_id, verdict, flags.plan)
        outcome, run = until_current(answer, is_asking=is_asking and flags.plan is None)
        for warning in run.warnings:
            say(warning.message, "yellow")
        if wait:
            run = client.get_run(run.id, wait=True)
    print_result(run, f"{outcome} {_standing(run)}", as_json=as_json)


def _pending(run: Run, call_id: str | None, *, may_be_first: bool) -> Approval:
    found = [each for each in run.pending_approvals if call_id in (None, each.call_id)]
    if len(found) == 1 or (found and may_be_first):
        return found[0]
    listed = "".join(
        f"\n  {each.call_id}  {one_line(each.command or each.name)}" for each in run.pending_approvals
    )
    raise InvalidRequest(
        f"Give --call with one of the calls that the run waits for:{listed}", param="call_id"
    )


def _show_only(
    target: ServerTarget, chosen: RunChoice, pending: Approval, *, is_dry_run: bool, as_json: bool
) -> None:
    with target.connect() as client:
        approval = client.get_approval(chosen.run.id, pending.call_id)
    if not as_json:
        write(f"{_heading(chosen)}\n{_described(approval)}")
    elif is_dry_run:
        print_json(approval)
    flag = "--outside-sandbox" if approval.leaves_sandbox else "--yes"
    flag = "--answer TEXT" if approval.kind == "question" else flag
    call = f" --call {approval.call_id}" if len(chosen.run.pending_approvals) > 1 else ""
    advice = (
        f"To answer this: respool approve {chosen.run.id}{call} --plan={approval.plan} {flag}{target.flags}"
    )
    if not is_dry_run:
        raise InvalidRequest(f"Nothing was answered, since there is no terminal to ask at.\n{advice}")
    say(advice)


def _show_and_answer(
    client: Client, run: Run, call_id: str, verdict: Verdict | None, plan: str | None
) -> tuple[str, Run]:
    """Without a verdict, the user is asked. Returns what was done, in words, and the run."""
    approval = client.get_approval(run.id, call_id)
    if plan not in (None, approval.plan):
        message = "The run now waits for something other than --plan names, so nothing was answered."
        raise Conflict(f"{message} --dry-run shows it.", code="plan_changed")
    if verdict:
        say(_described(approval))
    else:
        with unless_settled(client, run.session_id, call_id):
            verdict = ask_user(approval)
    run = client.answer_approval(run.id, call_id, **asdict(replace(verdict, plan=approval.plan)))
    return _outcome(approval, verdict), run


def _heading(chosen: RunChoice) -> str:
    place = f" in {one_line(short_path(chosen.session.workspace))}" if chosen.session.workspace else ""
    return f"{chosen.label} waits{place}."


def _described(approval: Approval) -> str:
    """An approval whole, as plain text. The agent's words are indented, so that they cannot pass for ours."""
    titles = {"question": "The agent asks", "plan": "The agent's plan"}
    title = titles.get(approval.kind, one_line(approval.name))
    lines = [approval.text] if approval.text else []
    lines += [f"{number}. {choice}" for number, choice in enumerate(approval.choices, 1)]
    for file in approval.files:
        lines += filter(None, (f"{one_line(file.path)} ({file.status})", file.note, file.patch))
    is_all_shown = all(file.patch is not None for file in approval.files) if approval.files else False
    if not (is_all_shown or (approval.kind in titles and approval.text)):
        lines += [line.plain for line in details(approval)]
    body = textwrap.indent("\n".join(line.removesuffix("\n") for line in lines), "  ")
    return f"{title}{', OUTSIDE THE SANDBOX' if approval.leaves_sandbox else ''}\n{body}"


def _outcome(approval: Approval, verdict: Verdict) -> str:
    if verdict.decision == "deny":
        return "Denied."
    if verdict.always:
        return f"Allowed. Always allowed from now on: {', '.join(approval.always_allows)}."
    return "Answered." if approval.kind == "question" else "Allowed."


def _standing(run: Run) -> str:
    if run.pending_approvals:
        return "The run waits for another answer."
    if run.finished_at is None:
        return "The run goes on."
    return f"The run has ended: {run.status}.{f' {run.error.message}' if run.error else ''}"
