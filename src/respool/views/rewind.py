"""What a rewind did, or would do."""

from dataclasses import fields
from typing import Annotated

from pydantic import BaseModel, Field

from respool.history.runs import Notice
from respool.sessions.rewind.report import FileConflict, GitReport, MovedFile, Rewound, WhyUncovered
from respool.views.ids import checkpoint_ref, run_ref

ShownPlan = Annotated[
    str | None, Field(description="Only in a dry run. Pass it back to do just what it showed.")
]


class RewindResult(BaseModel):
    undo_checkpoint_id: str | None = Field(
        description="Rewind to this to undo the rewind. Null in a dry run."
    )
    files: list[MovedFile]
    conflicts: list[FileConflict]
    uncovered: list[str] = Field(
        description="Paths that the runs may have changed, and that are not taken back."
    )
    why_uncovered: dict[str, WhyUncovered]
    git: GitReport | None = Field(description="What differs in branches and commits. Null if nothing does.")
    warnings: list[Notice]
    discarded_turns: int = Field(description="How many turns leave the conversation.")
    discarded_prompts: list[str] = Field(
        description="Only in a dry run: the start of the newest 20 of those."
    )
    plan: ShownPlan
    run_id: str | None = Field(description="The run that takes `input`, if there was any.")


def rewind_result(done: Rewound) -> RewindResult:
    ids = {
        "undo_checkpoint_id": done.undo_checkpoint_id and checkpoint_ref(done.undo_checkpoint_id),
        "run_id": done.run_uid and run_ref(done.run_uid),
    }
    return RewindResult(**{each.name: getattr(done, each.name) for each in fields(done)} | ids)
