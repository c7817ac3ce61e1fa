"""Postgres URLs and connection strings, and keeping their passwords out of messages."""

from __future__ import annotations

import re
from urllib.parse import unquote

from ..._model.errors import GuardConfigError

_IN_URL = re.compile(r"://[^:/@]*:(.*)@", re.DOTALL)
_IN_QUERY = re.compile(r"[?&]\w*password=([^&]*)", re.IGNORECASE)
_IN_KEYWORDS = re.compile(r"(?:^|\s)\w*password\s*=\s*('(?:\\.|[^'\\])*'|\S+)", re.IGNORECASE)


def is_postgres(location: str) -> bool:
    keywords = r"(^|\s)(host|hostaddr|dbname|service|user|password)\s*="
    return bool(re.match(r"\s*postgres(ql)?(\+\w+)?:", location, re.IGNORECASE) or re.search(keywords, location))


def checked_url(url: str) -> str:
    """The URL as libpq takes it. libpq quotes what it can't parse, so its complaints are not passed on."""
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    url = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url.strip(), flags=re.IGNORECASE)
    secret = _IN_URL.search(url.partition("?")[0]) or _IN_URL.search(url.partition("=")[0])
    try:
        if conninfo_to_dict(url) and not (secret and re.search("[@/]", secret[1])):
            return url
    except (Error, UnicodeError):
        pass
    raise GuardConfigError(
        "That is not a Postgres URL. Write postgresql://user:password@host:5432/database, "
        "with any '@', '/', '%' or space in the password percent-encoded."
    )


def without_secrets(text: str, url: str) -> str:
    """`text` with the passwords of `url` starred out."""
    for pattern in (_IN_QUERY, _IN_KEYWORDS, _IN_URL):
        for secret in filter(None, pattern.findall(url)):
            for spelling in (secret, unquote(secret), secret.strip("'")):
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", text) if spelling else text
    return text
