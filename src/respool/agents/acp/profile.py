"""What we know of one agent beyond the protocol."""

from collections.abc import Callable
from dataclasses import dataclass

from respool.agents.external.driver import Launch, Product
from respool.agents.external.needs import Needs


@dataclass(frozen=True, slots=True)
class Profile:
    """`arguments` start the protocol, and `resume` comes before a conversation's id in the agent's own terminal.

    `mode` is that of a session which names none. `login` is advice for a user who has none.
    """

    product: Product
    needs: Callable[[Launch], Needs]
    login: str
    npm_package: str | None = None
    arguments: tuple[str, ...] = ()
    resume: tuple[str, ...] | None = None
    mode: str | None = None
    # For an agent that would make a model which is chosen through the protocol its user's default.
    model_flag: str | None = None
    # What to add to its environment. This may block.
    variables: Callable[[Launch], dict[str, str]] = lambda launch: {}
