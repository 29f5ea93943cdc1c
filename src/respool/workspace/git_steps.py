"""The values that the parts of a plan for git share."""

from typing import NamedTuple

from respool.workspace.changes import GitState, Step


class RepositoryStep(NamedTuple):
    """One repository at the two ends of a step."""

    step: Step
    start: GitState
    end: GitState
