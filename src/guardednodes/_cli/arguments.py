"""From what was typed to the ledger and the objects that it names."""

from __future__ import annotations

import importlib
import os
import sys
from argparse import Namespace
from functools import reduce

from guardednodes import GuardConfigError, Ledger, open_ledger

from .._ledger.inert import InertSerializer
from .._stores.opening import LOCATION_VARIABLE, schema_for


def location_in(args: Namespace) -> str | None:
    return (os.environ.get(LOCATION_VARIABLE) or None) if args.ledger is None else str(args.ledger)


def ledger_in(args: Namespace, *, inert: bool = True) -> Ledger:
    if not (location := location_in(args)):
        raise GuardConfigError("Say which ledger, with --ledger PATH_OR_URL or GUARDEDNODES_LEDGER.")
    schema = schema_for(location, args.schema)
    serde = InertSerializer() if inert else None
    ledger = open_ledger(location, schema=schema, serde=serde, create=False, assume_durable=args.assume_durable)
    ledger._lists_payloads = False
    return ledger


def load(spec: str) -> object:
    module, _, name = spec.partition(":")
    if not module or not name:
        raise GuardConfigError(f"{spec!r} is not MODULE:NAME, such as shop.graph:charge.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        raise GuardConfigError(f"{spec} can't be loaded: {type(error).__name__}: {error}") from error
