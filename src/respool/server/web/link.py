"""The link to the page that a server prints when it starts."""

import hmac
import secrets
import time

from respool.server.http.errors import HttpError

LINK_SECONDS = 3600


class SignInLink:
    """A link that stands for `token`. It is printed, and so ends up in logs: it works once, and not for long."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._code = secrets.token_urlsafe(18)
        self._ends_at = time.time() + LINK_SECONDS

    def at(self, url: str) -> str:
        """A browser does not send the fragment, so no proxy logs it and no link preview spends it."""
        return f"{url}/#code={self._code}"

    def redeem(self, code: str) -> str:
        if time.time() >= self._ends_at or not hmac.compare_digest(code.encode(), self._code.encode()):
            message = "This link has been used or has expired. Sign in with the token or a key."
            raise HttpError(401, "link_expired", message)
        self._ends_at = 0
        return self._token
