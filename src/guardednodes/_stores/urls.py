"""Where a Postgres ledger is. libpq parses the text, and only the host, the port and the database are ever shown."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from .._model.errors import GuardConfigError

_PASSWORD = re.compile(r"(password|pwd)\s*=", re.IGNORECASE)
_NO_PATH = re.compile(
    r"""://                            # a URL
    | ^\s*(postgres(ql)?|mongodb|rediss?)(\+\w+)?:/  # one that has been through Path()
    | \w:[^/\\]*@                      # user:password@host
    | ^[^/\\]*:.*@.*:\d+               # the same, with a slash in the password and a port
    | ^\s*\w[\w ]*=[^/;]*;[\w ]+=      # Host=h;User=u""",
    re.VERBOSE | re.IGNORECASE,
)
_SECRETS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_OF_OTHER_TOOLS = ("pgbouncer", "schema", "connection_limit", "pool_timeout", "ssl", "statement_cache_size")


class _Secret(Protocol):
    def get_secret_value(self) -> Any: ...


class _Url(Protocol):
    def unicode_string(self) -> str: ...


Setting: TypeAlias = _Secret | _Url  # as Pydantic's settings hold a location


def unwrapped(location: Any) -> Any:
    """The text in a `SecretStr` or a Pydantic URL. Anything else is left as it is."""
    location = location.get_secret_value() if hasattr(location, "get_secret_value") else location
    return str(location) if hasattr(location, "unicode_string") else location


def is_postgres(location: str) -> bool:
    keywords = r"(^|\s)(host|hostaddr|dbname|service|user|password)\s*="
    return bool(re.match(r"\s*postgres(ql)?(\+\w+)?:", location, re.IGNORECASE) or re.search(keywords, location))


def may_hold_a_secret(text: str) -> bool:
    """It looks like a URL or a connection string, however mistyped, so it is no path and must not be quoted."""
    return bool(_PASSWORD.search(text) or _NO_PATH.search(text))


def parse(url: str) -> dict[str, Any]:
    """Its connection parameters. libpq quotes what it can't parse, so its complaints are not passed on."""
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    url = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url.strip(), flags=re.IGNORECASE)
    complaint = ""
    try:
        if (parameters := conninfo_to_dict(url)) and not _is_misread(url, parameters):
            return parameters
    except (Error, UnicodeError) as error:
        complaint = str(error)
    if name := _unknown_parameter(url, complaint):
        raise GuardConfigError(
            f"The Postgres URL has a parameter that libpq does not know, {name!r}. It may be another tool's. Remove it."
        )
    if "invalid URI query parameter" in complaint:
        raise GuardConfigError(
            "The Postgres URL has a parameter that libpq does not know. It is not named, since it could be the rest of "
            "a password. Remove another tool's parameters, and percent-encode the password."
        )
    raise GuardConfigError(
        "That is not a Postgres URL. Write postgresql://user:password@host:5432/database, with any '@', '/', '?', "
        "'%' or space in the user name or the password percent-encoded."
    )


def _is_misread(url: str, parameters: Mapping[str, Any]) -> bool:
    """It parses, but some of a password may have gone into another parameter."""
    host, port = parameters.get("host", ""), parameters.get("port", "")
    return bool(
        re.match(r"postgresql://([^/@]*@)?[^/@]*:[^/@]*/[^?]*@", url)  # a '/' in it would start the database's name
        or re.match(r"postgresql://[^/@]*:[^/@]*@([^?]*|[^/]*)@", url)  # an '@' in it would start the host's
        or re.match(r"postgresql://[^/@]*[?&]\w*password=[^/]*@", url)
        or not re.fullmatch(r"[\d,\s]*", port)
        or re.search(r"(^|,)[^/@,][^,]*[@;=]", host)
        or any("://" in parameters.get(name, "") for name in ("host", "dbname"))
        or any(_PASSWORD.search(value) for name, value in parameters.items() if name not in (*_SECRETS, "options"))
    )


def _unknown_parameter(url: str, complaint: str) -> str | None:
    """Its name, unless that could be the rest of a password that was not encoded."""
    if not (found := re.search(r'invalid (?:URI query parameter:|connection option) "([\w.-]+)"', complaint)):
        return None
    before, is_there, after = url.rpartition(f"{found[1]}=")
    is_apart = is_there and not _PASSWORD.search(before) and "@" not in after
    return found[1] if is_apart or found[1] in _OF_OTHER_TOOLS else None


def describe(parameters: Mapping[str, Any]) -> str:
    host = parameters.get("host") or parameters.get("hostaddr") or parameters.get("service") or ""
    port = f":{parameters['port']}" if parameters.get("port") else ""
    return f"postgresql://{host}{port}/{parameters.get('dbname') or ''}"


def without_secrets(text: str, parameters: Mapping[str, Any]) -> str:
    """A message of the driver's or the server's. A user name goes too, since some services put a token there."""
    for secret in filter(None, map(parameters.get, _SECRETS)):
        text = re.sub(rf"(?<!\w){re.escape(str(secret))}(?!\w)", "***", text)
    return re.sub(r'\b(user|role) "[^"]*"', r'\1 "***"', text)
