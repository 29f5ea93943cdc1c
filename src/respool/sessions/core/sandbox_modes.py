"""Which kind of sandbox a session gets."""

from typing import get_args

from respool.config import Settings
from respool.config.modes import SandboxMode
from respool.history.keys import Caller
from respool.history.sessions import Session
from respool.sessions.core import access


def strictest(*modes: SandboxMode) -> SandboxMode:
    return max(modes, key=get_args(SandboxMode).index)


def mode_of(settings: Settings, session: Session, owner: Caller) -> SandboxMode:
    return strictest(session.sandbox or settings.sandbox, access.sandbox_floor(owner))
