"""The SDK's JSON-RPC connection, over a program of ours."""

from contextlib import suppress

from acp import RequestError
from acp.connection import Connection, MethodHandler
from acp.utils import serialize_params
from pydantic import BaseModel

from respool.agents.external.driver import AgentError
from respool.agents.external.program import Program
from respool.agents.external.reasons import plain_reason
from respool.safe_json import JsonObject, as_object, as_text

# The protocol's own code, and the status that an agent may pass on from its provider.
_NO_LOGIN = (RequestError.auth_required().code, 401)


class Refusal(AgentError):
    """The agent has answered a request with an error."""


class _Lines:
    """A transport for the SDK. `failure` says why the program's output ended."""

    failure: AgentError | None = None

    def __init__(self, program: Program) -> None:
        self.send = program.send
        self.close = program.end
        self._program = program

    async def receive(self) -> JsonObject | None:
        """A line of the agent's log may be JSON with an `id`, which the SDK would take for an answer."""
        try:
            while True:
                message = await self._program.receive()
                if "method" in message or "result" in message or "error" in message:
                    return message
        except AgentError as error:
            self.failure = error
            return None


class Peer:
    """Sends requests to an agent, and gives its own to `handler` in their order. `login` is advice."""

    def __init__(self, program: Program, handler: MethodHandler, login: str) -> None:
        self._program = program
        self._login = login
        self._lines = _Lines(program)
        self._connection = Connection(handler, self._lines)

    @property
    def is_alive(self) -> bool:
        return self._program.is_alive and self._lines.failure is None

    async def request(self, method: str, params: BaseModel | JsonObject) -> JsonObject:
        """The result as it came, since agents send more than the SDK's types hold."""
        fields = serialize_params(params) if isinstance(params, BaseModel) else params
        try:
            return as_object(await self._connection.send_request(method, fields))
        except RequestError as error:
            raise self._refusal(method, error) from None
        except ConnectionError:
            message = f"{self._program.title} broke the protocol while it answered `{method}`."
            raise self._lines.failure or AgentError(message, code="agent_unreadable") from None

    async def notify(self, method: str, params: BaseModel) -> None:
        with suppress(ConnectionError):  # a request says why it has gone
            await self._connection.send_notification(method, serialize_params(params))

    async def close(self) -> None:
        await self._connection.close()

    def _refusal(self, method: str, error: RequestError) -> Refusal:
        title = self._program.title
        reason = plain_reason(as_text(as_object(error.data).get("details")) or str(error))
        if error.code in _NO_LOGIN or reason.startswith("401 "):
            message = f"{title} is not logged in. {self._login} It said: {reason}"
            return Refusal(message, code="agent_not_logged_in")
        what = "failed" if method == "session/prompt" else f"refused `{method}`"
        return Refusal(f"{title} {what}: {reason}", code="agent_error")
