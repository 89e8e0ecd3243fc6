"""Where the broker is, and how we prove who we are. Secrets never reach a log or the store."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from streamfilter.common.errors import SpecError
from streamfilter.config.schema import MqttSpec

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STREAMFILTER_", env_ignore_empty=True)

    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = ""
    version: str = "auto"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def address_of(url: str, spec: MqttSpec | None = None) -> Address:
    spec = spec or MqttSpec()
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        port = parts.port or _PORTS[parts.scheme]
        if parts.scheme not in _PORTS or not parts.hostname:
            raise ValueError
        parts.hostname.encode("idna")
    except (KeyError, ValueError):
        # The URL is not quoted, because it may hold a password.
        raise SpecError(
            "is not a broker's URL. Write mqtt://host:port, or mqtts://, ws:// or wss://.", "broker"
        ) from None
    environment = Environment()
    path = f"{parts.path}?{parts.query}" if parts.query else parts.path
    return Address(
        parts.scheme,
        parts.hostname,
        port,
        path or "/mqtt",
        str(spec.version),
        environment.username or spec.username or unquote(parts.username or "") or None,
        _password(environment, spec) or unquote(parts.password or "") or None,
        _tls(spec, secure=parts.scheme in ("mqtts", "wss")),
    )


def _password(environment: Environment, spec: MqttSpec) -> str | None:
    if environment.password:
        return environment.password.get_secret_value()
    path = environment.password_file or spec.password_file
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n") if path else None
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise SpecError(f"cannot read {path}: {reason}.", "mqtt", "password_file") from None


def _tls(spec: MqttSpec, secure: bool) -> ssl.SSLContext | None:
    files = [path for path in (spec.ca_file, spec.cert_file, spec.key_file) if path]
    if not secure:
        if files:
            raise SpecError("names TLS files, but the broker's URL is not mqtts or wss.", "mqtt")
        return None
    try:
        context = ssl.create_default_context(cafile=spec.ca_file)
        if spec.cert_file:
            context.load_cert_chain(spec.cert_file, spec.key_file)
    except OSError as error:
        names = ", ".join(map(str, files))
        raise SpecError(f"cannot load the TLS files ({names}): {error}.", "mqtt") from None
    return context
