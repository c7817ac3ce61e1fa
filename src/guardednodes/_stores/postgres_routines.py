"""The two routines through which a Postgres ledger is read and written. They are part of the stored format.

They keep nothing in a session, so any connection of any pooler will do. The procedure ends in its own `COMMIT`. So it
holds no lock while it waits for its client, which a function, a CTE or a pipeline would, however long that is frozen.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

from .._ledger.store import Commit, Outcome
from .sql import STATEMENTS, Dialect, Statement, read_query, steps_of

NOW = "date_part('epoch', clock_timestamp())"
# For this transaction only. A server that waits for its standbys goes on doing so.
SYNCED = "CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
_CASTS = {"t": "text", "i": "bigint", "f": "float8", "b": "boolean"}

# A table that was analysed while it was empty would otherwise be scanned until its next analysis.
_READ = """CREATE FUNCTION {prefix}read_v2(ids json, marks json, largest integer) RETURNS TABLE (
    id text, name text, created_at float8, version bigint, status text, thread_id text, owner text, updated_at float8,
    lease_until float8, history text, request bytea, result bytea, snapshot bytea, fields text
) LANGUAGE plpgsql SET lock_timeout = '250ms' SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY %s;
    created_at := %s;
    RETURN NEXT;
END $$"""

# Each write has a block of its own, so a lost race or a locked row fails only that write.
_COMMIT = """CREATE PROCEDURE {prefix}commit_v2(writes jsonb, blobs bytea, sync boolean, INOUT outcomes text)
LANGUAGE plpgsql AS $$
DECLARE
    steps jsonb;
    step jsonb;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    outcomes := set_config('lock_timeout', '250ms', true) || set_config('client_min_messages', 'warning', true)
        || set_config('enable_seqscan', 'off', true) || set_config('plan_cache_mode', 'force_generic_plan', true);
    LOCK {entries}, {marks} IN ROW EXCLUSIVE MODE;
    outcomes := concat(
        set_config('lock_timeout', '5ms', true),
        CASE WHEN sync THEN %(synced)s ELSE set_config('synchronous_commit', 'off', true) END
    );
    outcomes := '';
    FOR w IN 0 .. jsonb_array_length(writes) - 1 LOOP
        steps := writes -> w;
        BEGIN
            FOR s IN 0 .. jsonb_array_length(steps) - 1 LOOP
                step := steps -> s;
                CASE step ->> 0 %(cases)s
                END CASE;
            END LOOP;
            outcomes := outcomes || '%(MADE)s';
        EXCEPTION
            WHEN no_data_found THEN outcomes := outcomes || '%(STALE)s';
            WHEN lock_not_available OR deadlock_detected THEN outcomes := outcomes || '%(LOCKED)s';
        END;
    END LOOP;
    COMMIT;
END $$"""


def creation(dialect: Dialect) -> list[str]:
    """They run with their caller's rights, so anyone may call them."""
    cases = "".join(f"\n{' ' * 16}WHEN '{name}' THEN {_in_the_procedure(it)}" for name, it in STATEMENTS.items())
    procedure = _COMMIT % {"synced": SYNCED, "cases": cases, **Outcome.__members__}
    grant = "GRANT EXECUTE ON ROUTINE {prefix}read_v2, {prefix}commit_v2 TO PUBLIC"
    return list(map(dialect.fill, [_READ % (read_query(dialect), NOW), procedure, grant]))


def _in_the_procedure(statement: Statement) -> str:
    places = itertools.count(1)

    def parameter(_: object) -> str:
        if (kind := statement.types[(n := next(places)) - 1]) == "x":
            return f"substr(blobs, (step -> {n} ->> 0)::int, (step -> {n} ->> 1)::int)"
        return f"(step ->> {n})::{_CASTS[kind]}"

    check = " IF NOT FOUND THEN RAISE no_data_found; END IF;" if statement.is_required else ""
    return f"{re.sub('[?]', parameter, statement.sql)};{check}"


def arguments_for(commits: Sequence[Commit]) -> list[Any]:
    """The procedure's. All the payloads travel as one value, and the JSON has the start and the length of each."""
    blobs = bytearray()

    def place(payload: bytes) -> list[int]:
        blobs.extend(payload)
        return [len(blobs) - len(payload) + 1, len(payload)]

    writes = json.dumps(list(map(steps_of, commits)), default=place, ensure_ascii=False, separators=(",", ":"))
    return [writes, blobs, any(commit.sync for commit in commits)]
