"""The client's one error."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import httpx2


class ApiError(Exception):
    """A failed call. `status` is None if no answer came. `details` holds other fields, such as `conflicts`."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: str | None = None,
        param: str | None = None,
        details: dict[str, Any] | None = None,
        type: str = "server_error",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.type = type
        self.code = code
        self.param = param
        self.details = details or {}

    @classmethod
    def from_reply(cls, reply: httpx2.Response) -> Self:
        try:
            error = dict(reply.json()["error"])
            message = str(error.pop("message"))
        except (ValueError, LookupError, TypeError):
            return cls.unexpected(reply)
        kind = error.pop("type", "server_error")
        return cls(message, reply.status_code, error.pop("code", None), error.pop("param", None), error, kind)

    @classmethod
    def unexpected(cls, reply: httpx2.Response) -> Self:
        """Something else answered: a proxy, or another program on that port."""
        message = f"{_origin(reply.url)} gave an answer that is not Respool's (HTTP {reply.status_code})."
        return cls(message, reply.status_code, "unexpected_reply")

    @classmethod
    def unreachable(cls, url: httpx2.URL, cause: httpx2.RequestError) -> Self:
        reason = str(cause).rstrip(".") or type(cause).__name__
        return cls(f"No answer from {_origin(url)}: {reason}.", code="connection_failed")


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
