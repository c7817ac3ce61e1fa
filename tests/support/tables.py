"""A ledger's tables, as another program sees them. `where` is the arguments of `open_ledger`."""

import contextlib
import sqlite3

import psycopg
import pymongo
import redis


@contextlib.contextmanager
def connected(where):
    """In a transaction, which is committed at the end."""
    if "schema" not in where:
        with contextlib.closing(sqlite3.connect(where["path_or_url"], timeout=60)) as db, db:
            yield db
        return
    with psycopg.connect(where["path_or_url"]) as db:
        db.execute(f'SET LOCAL search_path = "{where["schema"]}"')
        yield db


def set_format(where, version):
    url = str(where["path_or_url"])
    if url.startswith("mongodb"):
        with pymongo.MongoClient(url) as client:
            client.shop[f"guardednodes_{where['schema']}"].replace_one({"_id": "identity"}, {"value": f"{version} x"})
    elif url.startswith("redis"):
        with redis.Redis.from_url(url) as client:
            client.set(f"guardednodes:{{{where['schema']}}}:identity", f"{version} x")
    else:
        run_sql(where, f"UPDATE guardednodes_format SET version = {version}")


def run_sql(where, sql):
    with connected(where) as db:
        cursor = db.execute(sql)
        return cursor.fetchall() if cursor.description else None
