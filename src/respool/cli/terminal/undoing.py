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
    if talk.ways_back and talk.ways_back[-1].made_by == "rewind":
        redo(talk, "")
    else:
        _take_back(talk, last_turns(talk.client, talk.session.id, 1), "undo")


def redo(talk: Conversation, _: str) -> None:
    if not talk.ways_back:
        raise InvalidRequest("Nothing was taken back since the last turn.")
    way = talk.ways_back[-1]
    say("Back to where you were before the last rewind:", "bold")
    if _go(talk, way.checkpoint_id, way.scope, []):
        talk.ways_back.pop()


def rewind(talk: Conversation, choice: str) -> None:
    if choice.startswith("chk_"):
        if way := _go(talk, choice, "both", []):
            talk.ways_back.append(WayBack(*way, "rewind"))
        return
    turns = past_turns(talk.client, talk.session.id)
    if not turns:
        raise InvalidRequest("The session has no turn to take back.")
    if choice and choice not in map(str, range(1, len(turns) + 1)):
        raise InvalidRequest(
            f"Give a turn from 1 to {len(turns)}, or a checkpoint's id. /rewind alone lists the turns."
        )
    if (index := int(choice) - 1 if choice else _pick_turn(turns)) is not None:
        _take_back(talk, turns[index:], "rewind")


def _pick_turn(turns: list[PastTurn]) -> int | None:
    for number, turn in list(enumerate(turns, 1))[-_LISTED_TURNS:]:
        err.print(Text.assemble((f"{number:>4}  ", "cyan"), turn.prompt), no_wrap=True, overflow="ellipsis")
    return pick("Go back to before which turn? Enter cancels: ", len(turns))


def _take_back(talk: Conversation, turns: list[PastTurn], command: Literal["undo", "rewind"]) -> None:
    """The first turn's message is put back at the prompt, to be edited and sent again."""
    entries = read_turns(talk.client, talk.session.id, len(turns)).data
    message = next(
        (each.text for each in entries if each.run_id == turns[0].run_id and each.role == "user"), ""
    )
    if way := _go(talk, turns[0].before.id, "both", turns):
        talk.ways_back.append(WayBack(*way, command))
        talk.draft = "" if way[1] == "files" else message
        say("/redo brings it back.", "dim")


def _go(
    talk: Conversation, checkpoint_id: str, scope: Scope, turns: list[PastTurn]
) -> tuple[str, Scope] | None:
    """Returns the checkpoint and the scope that reverse it, unless the user declined."""
    plan = talk.client.rewind(talk.session.id, checkpoint_id, scope=scope, dry_run=True)
    print_plan(plan, scope, turns)
    if not (agreed := _agree(plan, scope)):
        say("Nothing was changed.", "dim")
        return None
    scope, on_conflict = agreed
    done = talk.client.rewind(talk.session.id, checkpoint_id, scope=scope, on_conflict=on_conflict)
    say(outcome(done, scope))
    assert done.undo_checkpoint_id
    return done.undo_checkpoint_id, scope


def _agree(plan: Rewind, scope: Scope) -> tuple[Scope, OnConflict] | None:
    can_narrow = scope == "both" and (plan.files or plan.conflicts)
    question = (
        "Rewind? [y]es, only the [c]onversation, only the [f]iles, or [n]o: "
        if can_narrow
        else "Rewind? [y]es or [n]o: "
    )
    answer = ask(question).lower()
    chosen = ({"y": scope, "yes": scope} | (_SCOPES if can_narrow else {})).get(answer)
    if chosen is None:
        return None
    on_conflict = settle_conflicts(plan) if plan.conflicts and chosen != "conversation" else "fail"
    return (chosen, on_conflict) if on_conflict else None
