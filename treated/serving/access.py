"""Who may ask, and who may see scores: the API key, and loopback."""

import hmac
import ipaddress
import os

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from treated.errors import UserError

VARIABLE = "TREATED_API_KEY"
OPEN_PATHS = ("/health", "/docs", "/openapi.json")
# A proxy on this machine connects from loopback, for a caller who may be anywhere.
PROXY_HEADERS = (b"forwarded", b"x-forwarded-", b"x-real-ip", b"via")


def read_api_key() -> str | None:
    if VARIABLE not in os.environ:
        return None
    key = os.environ[VARIABLE].strip()  # a secret that came from a file ends in a newline
    if not key:  # a secret that failed to arrive must not open the server to all
        raise UserError(f"{VARIABLE} is empty. Set it to a key, or unset it to serve without one.")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{VARIABLE} goes in an HTTP header, so it must be printable ASCII.")
    return key


def is_local(scope: Scope) -> bool:
    """Whether the caller is on this machine. A header can only count against that."""
    if any(name.startswith(PROXY_HEADERS) for name, _ in scope["headers"]):
        return False
    return all(_is_local_end(end[0]) for end in (scope.get("client"), scope.get("server")) if end)


def _is_local_end(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:  # no network: a Unix socket, or a test client in this process
        return True
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class RequireKey:
    """A middleware, since FastAPI reads and parses the body before it runs a dependency."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app = app
        self._key = key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or self._allows(scope):
            await self._app(scope, receive, send)
            return
        detail = "Send the API key as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
        refusal = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        await refusal(scope, receive, send)

    def _allows(self, scope: Scope) -> bool:
        if scope["path"].removeprefix(scope.get("root_path", "")) in OPEN_PATHS:
            return True
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        return any(hmac.compare_digest(key.strip().encode(), self._key) for key in offered)
