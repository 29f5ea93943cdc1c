"""The chat's slash commands. Those that rewind show what they would do, and ask."""

import re
from collections.abc import Callable
from functools import partial
from typing import Literal, cast

from rich.text import Text

from respool.cli.lookup import find_session, short_id, title_of
from respool.cli.options import SANDBOX_MODES
from respool.cli.output import busy, err, one_line, print_table, say, short_path, table, when
from respool.cli.session_choice import folder_for_fork
from respool.cli.terminal import file_plan, rewind_plan
from respool.cli.terminal.approvals import print_grants
from respool.cli.terminal.conversation import Conversation
from respool.cli.terminal.keyboard import ask, choose, pick
from respool.cli.terminal.patches import print_patches
from respool.cli.terminal.previews import until_current
from respool.cli.terminal.rewind_plan import changes_since, last_changes
from respool.cli.terminal.transcript import read_turns
from respool.cli.terminal.usage import print_usage
from respool.client import going_back
from respool.client.git_wording import left_elsewhere
from respool.client.going_back import Destination, PastTurn, Preview
from respool.client.opening import after_rotations
from respool.client.results import Rewind, Session
from respool.client.routes import RewindScope, SandboxMode
from respool.client.wording import describe_compaction
from respool.errors import InvalidRequest

HOW_TO_LEAVE = "Ctrl-D or /quit leaves."

_LISTED_TURNS = 20
_LISTED_SESSIONS = 100
_SCOPES: dict[str, RewindScope] = {
    "c": "conversation",
    "conversation": "conversation",
    "f": "files",
    "files": "files",
}


_KEYS = {
    "@FILE": "Send a file along. An image needs only its path",
    "!COMMAND": "Run it yourself. /undo takes it back",
    "Enter": "Send. During a run, queue",
    "Ctrl-S": "Steer the run with the message",
    "↑": "Take a queued message back",
    "Tab": "Complete, or move to a question and back",
    "Shift-Tab": "Turn plan mode on or off",
    "Alt-Enter": "Start a new line, as \\ and Enter do",
    "Ctrl-X Ctrl-E": "Open your editor",
    "Esc, Ctrl-C": "Stop the agent",
    "Ctrl-D": "Leave",
}
_BETWEEN_RUNS = ("/undo", "/redo", "/rewind", "/fork", "/new", "/resume", "/compact")


def is_command(line: str) -> bool:
    """Whether `line` is a slash command, and not a message that begins with a path such as /etc/hosts."""
    return bool(re.match(r"/[A-Za-z]*(\s|$)", line))


def is_ours(line: str) -> bool:
    """Whether `line` is one of the chat's own commands. As the answer to a question, /tmp is a folder."""
    return is_command(line) and _name_in(line) in _COMMANDS


def _name_in(line: str) -> str:
    name = line.split()[0].lower()
    return "/quit" if name == "/exit" else name


def needs_rest(line: str) -> bool:
    """Whether a command is only for a session in which no run is under way."""
    return _name_in(line) in _BETWEEN_RUNS


def descriptions(talk: Conversation) -> dict[str, str]:
    """What each command does: ours, and then the agent's own."""
    ours = {name: description for name, (_, _, description) in _COMMANDS.items()}
    commands = talk.agent_options.commands if talk.agent_options else []
    return ours | {f"/{each.name}": each.description for each in commands if f"/{each.name}" not in ours}


def perform(talk: Conversation, line: str) -> None:
    name, rest = _name_in(line), line.split(maxsplit=1)[1:]
    if name in _COMMANDS:
        _COMMANDS[name][0](talk, "".join(rest))
    elif name in descriptions(talk) or _agent_can(talk, "slash_commands"):
        talk.send(line)
    else:
        raise InvalidRequest(f"There is no command {name}. /help lists them.")


def _undo(talk: Conversation, _: str) -> None:
    _go(talk, talk.undoing.destination(talk.client, talk.session.id))


def _redo(talk: Conversation, _: str) -> None:
    _go(talk, going_back.for_redo(talk.client, talk.session.id))


def _rewind(talk: Conversation, choice: str) -> None:
    if choice:
        _go(talk, going_back.for_rewind(talk.client, talk.session.id, choice))
        return
    turns = going_back.turns_to_choose(talk.client, talk.session.id)
    index = _pick_turn(turns)
    if index is not None:
        _go(talk, going_back.before_turn(turns, index))


def _pick_turn(turns: list[PastTurn]) -> int | None:
    for number, turn in list(enumerate(turns, 1))[-_LISTED_TURNS:]:
        err.print(Text.assemble((f"{number:>4}  ", "cyan"), turn.prompt), no_wrap=True, overflow="ellipsis")
    return pick("Go back to before which turn? Enter cancels: ", len(turns))


def _go(talk: Conversation, to: Destination) -> None:
    """Show the plan, ask, and rewind. The message of the first turn that is taken back returns to the prompt."""
    if to.command == "redo":
        say("Back to where you were before the last rewind:", "bold")
    entries = read_turns(talk.client, talk.session.id, len(to.turns)).data if to.turns else []
    message = next(
        (each for each in entries if each.run_id == to.turns[0].run_id and each.role == "user"), None
    )

    def attempt() -> None:
        rewind = partial(talk.client.rewind, talk.session.id, to.checkpoint_id)
        agreed = _agreed(Preview(rewind, scope=to.scope))
        if agreed is None:
            say("Nothing was changed.", "dim")
            return
        done, scope = agreed.carry_out(), agreed.options["scope"]
        talk.own_rewinds.add(done.undo_checkpoint_id)
        rewind_plan.print_outcome(done, scope)
        talk.undoing.note(to, done)
        if to.turns:
            say("/redo brings it back.", "dim")
        if message and scope != "files":
            talk.recall(message.id)

    until_current(attempt)


def _agreed(preview: Preview[Rewind]) -> Preview[Rewind] | None:
    """Show a rewind, and ask about its scope, git and conflicts. None if the user does not want it."""
    rewind_plan.print_plan(preview.result)
    scope = _choose_scope(preview.result, preview.options["scope"])
    if scope is None:
        return None
    preview = preview.with_options(scope=scope)
    if left_elsewhere(preview.result):
        restoring = preview.with_options(git="restore")
        plans = preview.result, restoring.result
        if rewind_plan.can_restore_git(*plans) and rewind_plan.ask_about_git(*plans):
            preview = restoring
    return file_plan.ask_about_conflicts(preview) if preview.result.conflicts else preview


def _choose_scope(plan: Rewind, scope: RewindScope) -> RewindScope | None:
    """Ask what is to go back. None if nothing is."""
    can_narrow = scope == "both" and (plan.files or plan.conflicts)
    narrower = ", only the [c]onversation, only the [f]iles," if can_narrow else ""
    answer = ask(f"Rewind? [y]es{narrower} or [n]o: ").lower()
    return ({"y": scope, "yes": scope} | (_SCOPES if can_narrow else {})).get(answer)


def _agent_can(talk: Conversation, ability: str) -> bool:
    agents = talk.client.list_agents().data
    return any(each.name == talk.session.agent and each.capabilities.get(ability) for each in agents)


def _diff(talk: Conversation, since: str) -> None:
    if since.lower() == "last":
        print_patches(last_changes(talk.client, talk.session.id))
    else:
        print_patches(changes_since(talk.client, talk.session.id, since))


def _fork(talk: Conversation, agent: str) -> None:
    source = short_id(talk.session.id)
    folder = folder_for_fork(talk.target, talk.client, talk.session, agent)
    talk.switch_to(talk.client.fork(talk.session.id, agent=agent or None, workspace=folder), is_new=False)
    place = short_path(str(folder)) if folder else "the same folder"
    say(f"You are now in {short_id(talk.session.id)}, a fork of {source} that works in {place}.")


def _new(talk: Conversation, _: str) -> None:
    old = talk.client.get_session(talk.session.id)
    approval: Literal["ask", "auto"] = "auto" if old.approval == "auto" else "ask"
    new = talk.client.create_session(
        agent=old.agent,
        model=old.model,
        workspace=old.workspace,
        approval=approval,
        sandbox=cast(SandboxMode | None, old.sandbox),
        user=old.user,
        agent_mode=old.agent_mode,
    )
    talk.switch_to(new, is_new=True)
    say("This is a new session.")


def _resume(talk: Conversation, name: str) -> None:
    session = find_session(talk.client, name) if name else _pick_session(talk)
    if session is None:
        return
    session = after_rotations(talk.client, session)
    if session.id == talk.session.id:
        raise InvalidRequest("You are in that session.")
    talk.target.admit(talk.client, session)
    talk.switch_to(session, is_new=False)
    talk.introduce()


def _pick_session(talk: Conversation) -> Session | None:
    found = talk.client.list_sessions(workspace=talk.session.workspace, limit=_LISTED_SESSIONS).data
    others = [session for session in found if session.id != talk.session.id]
    if not others:
        raise InvalidRequest("This folder has no other session. /resume SESSION goes to one of any folder.")
    labels = [f"{when(each.updated_at)[5:]}  {title_of(each)} · {each.agent}" for each in others]
    index = choose("Which session? ", labels)
    return None if index is None else talk.client.get_session(others[index].id)


def _plan(talk: Conversation, message: str) -> None:
    talk.is_planning = bool(message) or not talk.is_planning
    if message:
        talk.send(message)
    else:
        say(
            "Plan mode: nothing changes until you accept a plan." if talk.is_planning else "Plan mode is off."
        )


def _compact(talk: Conversation, focus: str) -> None:
    with busy("Compacting"):
        done = talk.client.compact(talk.session.id, focus=focus or None)
    say(describe_compaction(done))


def _model(talk: Conversation, name: str) -> None:
    if name:
        talk.session = talk.client.update_session(talk.session.id, model=name)
    model = talk.session.model or "the agent's own"
    say(f"The model is now {model}." if name else f"The model is {model}. /model NAME changes it.")


def _mode(talk: Conversation, name: str) -> None:
    options = talk.client.agent_options(talk.session.id)
    modes = options.modes
    if not modes:
        raise InvalidRequest(
            "The agent has named no modes of its own. An ACP agent does so in its first turn."
        )
    if name:
        named = (
            index for index, mode in enumerate(modes) if name.lower() in (mode.id.lower(), mode.name.lower())
        )
        index = next(named, None)
        if index is None:
            raise InvalidRequest(f"Give one of {', '.join(mode.id for mode in modes)}.")
    else:
        labels = [one_line(" · ".join(filter(None, (mode.id, mode.description)))) for mode in modes]
        index = choose(f"The mode is {one_line(options.mode or 'unknown')}. Which now? ", labels)
    if index is not None:
        talk.session = talk.client.update_session(talk.session.id, agent_mode=modes[index].id)
        say(f"The mode is now {one_line(modes[index].id)}.")


def _sandbox(talk: Conversation, mode: str) -> None:
    if not mode:
        talk.session = talk.client.get_session(talk.session.id)
        say(f"The sandbox is {talk.session.sandbox or 'off'}. /sandbox MODE changes it.")
    elif mode.lower() in SANDBOX_MODES:
        talk.session = talk.client.update_session(talk.session.id, sandbox=cast(SandboxMode, mode.lower()))
        say(f"The sandbox is now {talk.session.sandbox}.")
    else:
        raise InvalidRequest(f"Give one of {', '.join(SANDBOX_MODES)}.")


def _held(talk: Conversation, _: str) -> None:
    talk.review_held()


def _allowed(talk: Conversation, revoked: str) -> None:
    grants = talk.client.list_grants(session=talk.session.id).data
    if revoked:
        if revoked not in [str(grant.id) for grant in grants]:
            raise InvalidRequest("Give an id that /allowed lists, to have that asked about again.")
        talk.client.revoke_grant(int(revoked))
    print_grants([grant for grant in grants if str(grant.id) != revoked])


def _usage(talk: Conversation, _: str) -> None:
    print_usage(talk.client.get_usage(session=talk.session.id, group_by="model"), ["model"])


def _help(talk: Conversation, _: str) -> None:
    rows = table("", "")
    rows.show_header = False
    for name, (_action, argument, description) in _COMMANDS.items():
        is_taken = name != "/compact" or _agent_can(talk, "compaction_focus")
        rows.add_row(Text.assemble((name, "cyan"), " ", (argument if is_taken else "", "dim")), description)
    rows.add_row()
    for key, description in _KEYS.items():
        rows.add_row(Text(key, "cyan"), description)
    print_table(rows)


def _quit(talk: Conversation, _: str) -> None:
    talk.is_over = True


# A command's name, its function, its argument and what it does.
_COMMANDS: dict[str, tuple[Callable[[Conversation, str], None], str, str]] = {
    "/undo": (_undo, "", "Take back the last turn, or the /rewind just made"),
    "/redo": (_redo, "", "Bring back what /undo or /rewind took"),
    "/rewind": (_rewind, "[TURN]", "Go back to before any turn"),
    "/diff": (_diff, "[last]", "Show how the files have changed"),
    "/plan": (_plan, "[MESSAGE]", "Turn plan mode on or off, or plan this"),
    "/held": (_held, "", "Send or withdraw the messages that are on hold"),
    "/fork": (_fork, "[AGENT]", "Go on in a copy of this session"),
    "/new": (_new, "", "Start a fresh session"),
    "/resume": (_resume, "[SESSION]", "Go on in an earlier session"),
    "/compact": (_compact, "[FOCUS]", "Merge older turns into a summary"),
    "/model": (_model, "[NAME]", "Show or change the model"),
    "/mode": (_mode, "[NAME]", "Pick one of the agent's own modes"),
    "/sandbox": (_sandbox, "[MODE]", "Show or change the sandbox: off, workspace or offline"),
    "/allowed": (_allowed, "[ID]", "List what this project always allows, or take one back"),
    "/usage": (_usage, "", "Show this session's tokens and cost"),
    "/help": (_help, "", "List the commands and keys"),
    "/quit": (_quit, "", "Leave"),
}
