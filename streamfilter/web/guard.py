"""Who may reach the HTTP server: where it listens, its token, and the checks on each request."""

import errno
import hmac
import ipaddress
import logging
import os
import socket
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamfilter.common.errors import ConfigError, Failure, show

log = logging.getLogger(__name__)

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8700
TOKEN_VARIABLE = "STREAMFILTER_HTTP_TOKEN"
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Listener:
    host: str
    port: int | None  # None: the default port, or a free one if that is taken
    token: str | None = field(repr=False)

    def open(self) -> socket.socket:
        try:
            return _bind(self.host, DEFAULT_PORT if self.port is None else self.port)
        except OSError as error:
            if self.port is None and error.errno == errno.EADDRINUSE:
                log.warning("port %d is taken, so the dashboard is on another", DEFAULT_PORT)
                return _bind(self.host, 0)
            raise Failure(
                f"cannot serve HTTP on {self.host}:{self.port or DEFAULT_PORT}: {error.strerror}. "
                "Name another address with --http, or use --http off."
            ) from None


def listener_of(option: str | None) -> Listener | None:
    """Read the `--http` option, or raise ConfigError."""
    if option == "off":
        return None
    host, port = (DEFAULT_HOST, None) if option is None else _host_and_port(option)
    token = _token()
    if token is None and not is_loopback(host):
        raise ConfigError(
            f"--http {option} listens beyond this machine, which needs a token. Put a secret of "
            f"{SHORTEST_TOKEN} characters or more in {TOKEN_VARIABLE}, or in a file named by "
            f"{TOKEN_VARIABLE}_FILE."
        )
    return Listener(host, port, token)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _host_and_port(option: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{option}")
        if parts.port is not None and parts.netloc == option:
            return parts.hostname or DEFAULT_HOST, parts.port
    except ValueError:
        pass
    raise ConfigError(f"--http {show(option)} is not HOST:PORT, such as 127.0.0.1:8700, or off.")


def _token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE) or None
    if path := os.environ.get(f"{TOKEN_VARIABLE}_FILE"):
        try:
            token = Path(path).read_text("utf-8-sig", "replace")
        except OSError as error:
            raise ConfigError(f"{TOKEN_VARIABLE}_FILE: {path}: {error.strerror}.") from None
    if token is None:
        return None
    token = token.strip()
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise ConfigError(
            f"the HTTP token needs {SHORTEST_TOKEN} or more printable ASCII characters. "
            "`openssl rand -hex 16` makes one."
        )
    return token


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = socket.create_server((host, port), family=family)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server


# The dashboard's own files and the two probes hold nobody's data.
_PRIVATE = ("/api", "/metrics")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def problem(status: int, kind: str, detail: str) -> Response:
    """Return an error in the shape that the `error` topic uses."""
    headers = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": kind, "detail": detail}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        trusted = scope["trusted"] = self._has_token(headers)
        refusal = self._refusal(headers, scope["path"].startswith(_PRIVATE), trusted)
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return self._token is None or (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        )

    def _refusal(self, headers: Headers, private: bool, trusted: bool) -> Response | None:
        host = headers.get("host", "")
        # A page can point its own name at 127.0.0.1. It cannot know a token, so then any name does.
        if self._token is None and not _names_loopback(host):
            cure = f"Use 127.0.0.1 or localhost, or set {TOKEN_VARIABLE} to serve other names"
            return problem(403, "bad_host", f"the Host header is not this machine's. {cure}")
        foreign = "origin" in headers and headers["origin"].partition("://")[2] != host
        if foreign or (private and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return problem(403, "bad_origin", "requests from other sites' pages are refused")
        if private and not trusted:
            return problem(401, "bad_token", "send the header Authorization: Bearer <token>")
        return None


def _names_loopback(host: str) -> bool:
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return False
    return parts.username is None and is_loopback(parts.hostname or "")
