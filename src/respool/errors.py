"""The errors that Respool reports to its callers. Each says whose fault it is."""


def how_to_install(extra: str) -> str:
    """Respool is installed from a clone, so its bare name could lead pip to somebody else's package."""
    return f"In Respool's clone, run `pip install '.[{extra}]'`, or `pipx install --force '.[{extra}]'`."


class RespoolError(Exception):
    """A fault whose message is fit to show to a user as it stands."""

    status = 500
    type = "server_error"

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code
        self.details: dict[str, object] = {}


class InvalidRequest(RespoolError):
    """The caller asked for something that cannot be done. Nothing was stored."""

    status = 400
    type = "invalid_request_error"


class NotFound(InvalidRequest):
    status = 404


class Conflict(InvalidRequest):
    status = 409


class Forbidden(InvalidRequest):
    status = 403


class OverLimit(InvalidRequest):
    """A limit that waiting will not lift."""

    status = 429


class Overloaded(OverLimit):
    """A limit on what is under way at once, or in a minute."""

    def __init__(self, message: str, *, code: str, retry_after: float = 5) -> None:
        super().__init__(message, code=code)
        self.retry_after = retry_after


class Unavailable(RespoolError):
    """The server cannot do this now, and may be able to later."""

    status = 503


class SetupError(RespoolError):
    """The operator has to change something. The message is one line that says what."""
