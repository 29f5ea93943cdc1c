"""/undo, /redo and /rewind. Each shows what it would do, and asks."""

from typing import Literal

from rich.text import Text

from respool.cli.output import err, say
from respool.cli.show import read_turns
from respool.cli.terminal.conversation import Conversation, WayBack
from respool.cli.terminal.going_back import (
    PastTurn,
    last_turns,
    outcome,
    past_turns,
    print_plan,
    settle_conflicts,
)
from respool.cli.terminal.keyboard import ask, pick
from respool.client.results import Rewind
from respool.client.routes.rewind import OnConflict, Scope
from respool.errors import InvalidRequest

_LISTED_TURNS = 20
_SCOPES: dict[str, Scope] = {
    "c": "conversation",
    "conversation": "conversation",
    "f": "files",
    "files": "files",
}


def undo(talk: Conversation, _: str) -> None:
    if talk.redo_points and talk.redo_points[-1].made_by == "rewind":
        redo(talk, "")
    else:
        _take_back(talk, last_turns(talk.client, talk.session.id, 1), "undo")


def redo(talk: Conversation, _: str) -> None:
    if not talk.redo_points:
        raise InvalidRequest("Nothing was taken back since the last turn.")
    point = talk.redo_points[-1]
    say("Back to where you were before the last rewind:", "bold")
    if _confirm_and_rewind(talk, point.checkpoint_id, point.scope, []):
        talk.redo_points.pop()


def rewind(talk: Conversation, choice: str) -> None:
    if choice.startswith("chk_"):
        if point := _confirm_and_rewind(talk, choice, "both", []):
            talk.redo_points.append(WayBack(*point, "rewind"))
        return
    turns = past_turns(talk.client, talk.session.id)
    if not turns:
        raise InvalidRequest("The session has no turn to take back.")
    if choice and choice not in map(str, range(1, len(turns) + 1)):
        raise InvalidRequest(
            f"Give a turn from 1 to {len(turns)}, or a checkpoint's id. /rewind alone lists the turns."
        )
    index = int(choice) - 1 if choice else _pick_turn(turns)
    if index is not None:
        _take_back(talk, turns[index:], "rewind")


def _pick_turn(turns: list[PastTurn]) -> int | None:
    for number, turn in list(enumerate(turns, 1))[-_LISTED_TURNS:]:
        err.print(Text.assemble((f"{number:>4}  ", "cyan"), turn.prompt), no_wrap=True, overflow="ellipsis")
    return pick("Go back to before which turn? Enter cancels: ", len(turns))


def _take_back(talk: Conversation, turns: list[PastTurn], command: Literal["undo", "rewind"]) -> None:
    """Rewind to before `turns`, and put the first one's message back at the prompt."""
    entries = read_turns(talk.client, talk.session.id, len(turns)).data
    message = next(
        (each.text for each in entries if each.run_id == turns[0].run_id and each.role == "user"), ""
    )
    if point := _confirm_and_rewind(talk, turns[0].before.id, "both", turns):
        talk.redo_points.append(WayBack(*point, command))
        talk.draft = "" if point[1] == "files" else message
        say("/redo brings it back.", "dim")


def _confirm_and_rewind(
    talk: Conversation, checkpoint_id: str, scope: Scope, turns: list[PastTurn]
) -> tuple[str, Scope] | None:
    """Show the plan, ask, and rewind. Returns the checkpoint and the scope that reverse it, if the user agreed."""
    plan = talk.client.rewind(talk.session.id, checkpoint_id, scope=scope, dry_run=True)
    print_plan(plan, scope, turns)
    if not (agreed := _confirm_plan(plan, scope)):
        say("Nothing was changed.", "dim")
        return None
    scope, on_conflict = agreed
    done = talk.client.rewind(talk.session.id, checkpoint_id, scope=scope, on_conflict=on_conflict)
    say(outcome(done, scope))
    assert done.undo_checkpoint_id
    return done.undo_checkpoint_id, scope


def _confirm_plan(plan: Rewind, scope: Scope) -> tuple[Scope, OnConflict] | None:
    can_narrow = scope == "both" and (plan.files or plan.conflicts)
    narrower = ", only the [c]onversation, only the [f]iles," if can_narrow else ""
    answer = ask(f"Rewind? [y]es{narrower} or [n]o: ").lower()
    chosen = ({"y": scope, "yes": scope} | (_SCOPES if can_narrow else {})).get(answer)
    if chosen is None:
        return None
    on_conflict = settle_conflicts(plan) if plan.conflicts and chosen != "conversation" else "fail"
    return (chosen, on_conflict) if on_conflict else None
