"""Arguments in, exit status out: 0 for all is well, 1 for something found, 2 for an error."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any, NoReturn

from guardednodes import Applied, GuardError, NotApplied

from .._stores.urls import may_hold_a_secret
from . import commands, on_call
from .examples import DEMOS, epilog
from .migrating import migrate
from .output import warn
from .status import status

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_STATUSES = ("running", "in_doubt", "done", "failed", "undoing", "undone")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        args = _parser().parse_args(argv)
        if args.run is commands.resolve:
            _require_one_form(args)
        exit_status: int = args.run(args)
        sys.stdout.flush()
    except _Misuse as error:
        _complain(str(error), argv)
        raise SystemExit(2) from None
    except GuardError as error:
        _complain(str(error), argv)
        return 2
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would try to flush it again
        if isinstance(error, BrokenPipeError):  # as in `guardednodes list | head`
            return 141
        with contextlib.suppress(OSError):
            _complain(f"the output is incomplete: {error}", argv)
        return 2
    except KeyboardInterrupt:
        return 130
    return exit_status


def _require_one_form(args: argparse.Namespace) -> None:
    of_one = [args.id, args.verdict, args.seen]
    if args.source is not None and of_one != [None] * 3:
        raise _Misuse("--from takes its ids, verdicts and tokens from the file. Give none beside it.")
    if args.source is None and None in of_one[:2]:
        raise _Misuse("resolve needs an ID and one of --applied and --not-applied, or else --from FILE.")
    if args.source is None and args.dry_run:
        raise _Misuse("--dry-run goes with --from. Nothing was changed.")


def _complain(message: str, argv: Sequence[str]) -> None:
    """A URL that was typed in the wrong place gets quoted back, so it is taken out here."""
    for argument in argv:
        text = argument.partition("=")[2] if argument.startswith("--") else argument
        if may_hold_a_secret(text):
            if re.match(r"unrecognized arguments:(?!( --[a-z-]+)+$)", message):  # the shell may have split a password
                message = "unrecognized arguments. Put a URL or a connection string after --ledger, in quotes."
            message = re.sub(rf"(?<!ledger at )({re.escape(text)}|{re.escape(repr(text)[1:-1])})", "***", message)
    warn(message)


class _Misuse(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        raise _Misuse(message)


def _duration(text: str) -> timedelta:
    spelt = text.strip().lower()
    if spelt != "0" and not re.fullmatch(r"(\d{1,9}(\.\d+)?\s*[smhdw]\s*){1,5}", spelt):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 30s, 15m, 12h, 90d or 1h30m")
    total = sum(float(count) * _UNITS[unit] for count, unit in re.findall(r"([\d.]+)\s*(\w)", spelt))
    return timedelta(seconds=min(total, 1e11))


def _since(text: str) -> datetime | timedelta:
    with contextlib.suppress(argparse.ArgumentTypeError):
        return _duration(text)
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no age such as 12h, or time such as 2026-05-01T09:30") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _interval(text: str) -> timedelta:
    if not (interval := _duration(text)):
        raise argparse.ArgumentTypeError("it must be more than zero")
    return interval


def _applied(text: str) -> Applied:
    try:
        return Applied(json.loads(text))
    except (ValueError, RecursionError) as error:
        example = """'{"receipt": "r-1"}'"""
        raise argparse.ArgumentTypeError(f"not JSON ({error}). Quote it for the shell: {example}") from None


def _reason(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("say why, for the entry's history")
    return text


def _demo(args: argparse.Namespace) -> int:
    from .._demo.main import run

    return run(args.which)


def _recover(args: argparse.Namespace) -> int:
    from .recovering import recover_threads  # with LangGraph, which the other commands can do without

    return recover_threads(args)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="guardednodes",
        description="See and settle the effects in a ledger, or run a demo.",
        epilog="Each command's --help has an example.",
    )
    parser.add_argument("--version", action="version", version=version("guardednodes"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def bare_command(name: str, run: Callable[[Any], int], summary: str) -> Any:
        as_written = argparse.RawDescriptionHelpFormatter
        sub = subparsers.add_parser(
            name, help=summary, description=summary, epilog=epilog(name), formatter_class=as_written
        )
        sub.set_defaults(run=run)
        return sub

    demo = bare_command("demo", _demo, "run a worked example, with real faults, in a temporary folder and offline")
    demo.add_argument("which", nargs="?", default="charge", choices=DEMOS, help="one of the demos below")

    def command(name: str, run: Callable[[Any], int], summary: str, *, takes_id: bool = False) -> Any:
        sub = bare_command(name, run, summary)
        if takes_id:
            sub.add_argument("id", metavar="ID", help="an entry's id, or a unique start of it")
        sub.add_argument("--ledger", metavar="PATH_OR_URL", help="or set GUARDEDNODES_LEDGER")
        sub.add_argument("--schema", help="the schema on a server, if it is not public; or set GUARDEDNODES_SCHEMA")
        sub.add_argument("--assume-durable", action="store_true", help="for a MongoDB or Redis that hides its settings")
        if run is on_call.ui:
            return sub
        forms = sub.add_mutually_exclusive_group()
        forms.add_argument("--json", action="store_true", help="print one JSON object a line")
        if run is commands.list_entries:
            forms.add_argument("--csv", action="store_true", help="print a sheet to fill in for resolve --from")
        return sub

    def age(sub: Any, **options: Any) -> None:
        text = "only entries unchanged for this long: 30s, 15m, 12h, 90d"
        sub.add_argument("--older-than", type=_duration, metavar="AGE", help=text, **options)

    def signed(sub: Any) -> None:
        sub.add_argument("--reason", required=True, type=_reason, help="why, for the record")
        sub.add_argument("--by", metavar="WHO", help="who, if not user@host")

    def seen(sub: Any) -> None:
        sub.add_argument("--seen", metavar="TOKEN", help="from show: refuse if the entry has moved on since")

    sub = command("list", commands.list_entries, "list entries, oldest first")
    sub.add_argument("--status", choices=_STATUSES, type=lambda text: text.lower().replace("-", "_"))
    sub.add_argument("--name", help="the effect's name")
    sub.add_argument("--thread", help="the id of a thread that made it, or has replayed it")
    sub.add_argument("--owner", help="whose it is, where the workers' ledger has owner=")
    sub.add_argument("--key", help="any part of its key, such as an order's id, or any key that was sent")
    sub.add_argument("--since", type=_since, metavar="WHEN", help="only entries changed since: 12h, 2026-05-01 (UTC)")
    sub.add_argument("--with-request", action="store_true", help="add what each effect was asked to send")
    age(sub)

    command("show", commands.show, "show an entry's request, outcome, error and history", takes_id=True)

    sub = command("resolve", commands.resolve, "settle a doubt or many, or unstick a rollback")
    sub.add_argument("id", metavar="ID", nargs="?", help="an entry's id, or a unique start of it")
    text = "verdicts as CSV or JSON lines, in the shape that list writes; - for standard input"
    sub.add_argument("--from", dest="source", metavar="FILE", help=text)
    sub.add_argument("--dry-run", action="store_true", help="with --from: check the file, and change nothing")
    verdicts = sub.add_mutually_exclusive_group()
    text = "it happened; the JSON is the update that it would have returned"
    verdicts.add_argument(
        "--applied", dest="verdict", nargs="?", const=Applied({}), type=_applied, metavar="JSON", help=text
    )
    verdicts.add_argument(
        "--not-applied", dest="verdict", action="store_const", const=NotApplied(), help="it did not happen"
    )
    signed(sub)
    seen(sub)

    sub = command("dismiss", commands.dismiss, "close an alert or a stopped thread that is dealt with", takes_id=True)
    sub.add_argument("--thread", help="only this stopped thread, even if the entry is still in doubt")
    signed(sub)
    seen(sub)

    sub = command("redo", commands.redo, "permit one deliberate repeat, under a new key", takes_id=True)
    signed(sub)
    seen(sub)

    for run, summary in [
        (on_call.pause, "stop every worker from calling an effect"),
        (on_call.unpause, "lift a pause"),
    ]:
        sub = command(run.__name__, run, summary)
        sub.add_argument("name", metavar="NAME", nargs="?", help="as in shop.refund; with none, every effect")
        signed(sub)
    command("pauses", on_call.pauses, "list what is paused")

    sub = command("erase", on_call.erase, "remove, for good, all that some entries say of anyone")
    whose = sub.add_mutually_exclusive_group(required=True)
    whose.add_argument("--owner", help="all of this owner's")
    whose.add_argument("--thread", help="all of this thread's")
    whose.add_argument("--id", help="one entry, with its undo")
    sub.add_argument("--dry-run", action="store_true", help="count them, and change nothing")
    signed(sub)

    sub = command("ui", on_call.ui, "serve a page from which to find, settle, pause and erase")
    sub.add_argument("--port", type=int, default=0, help="on 127.0.0.1; by default, any that is free")
    sub.add_argument("--read-only", action="store_true", help="let the page change nothing")
    sub.add_argument("--demo", action="store_true", help="serve a made-up incident, in place of a ledger")
    sub.add_argument("--by", metavar="WHO", help="who is using it, if not user@host")

    sub = command("sweep", commands.sweep_doubts, "run the guards' reconcile over their doubts")
    sub.add_argument("guards", nargs="+", metavar="MODULE:NAME", help="a guard, a list of them, a plan or a graph")
    sub.add_argument("--wait", action="store_true", help="wait out in_flight_for, where only that keeps a doubt open")

    sub = command("recover", _recover, "sweep a graph's doubts, and resume the threads that the guard stopped")
    text = "a compiled graph, or a factory or context manager that gives one"
    sub.add_argument("graph", metavar="MODULE:NAME", help=text)
    sub.add_argument("--dry-run", action="store_true", help="say what would be done, with no sweep, and change nothing")
    sub.add_argument("--every", type=_interval, metavar="AGE", help="go on until stopped, with this pause: 30s, 5m")
    sub.add_argument("--concurrency", type=int, default=4, metavar="N", help="threads to resume at once (4)")
    text = "guards that can't be found in the graph, such as guarded functions"
    sub.add_argument("--guards", action="append", default=[], metavar="MODULE:NAME", help=text)
    sub.add_argument("--context", metavar="MODULE:NAME", help="the runs' context, or a function of the thread's id")
    sub.add_argument("--config", metavar="MODULE:NAME", help="the same for their config, where a checkpoint lacks it")

    sub = command("status", status, "count each effect's entries, and give the age of the oldest that is open")
    sub.add_argument("--open", action="store_true", help="count only what is open, which is quick on any ledger")

    summary = "exit 1 if there are pauses, doubts, alerts, stuck rollbacks, unfinished commits or stopped threads"
    age(command("check", commands.check, summary), default=timedelta(0))

    sub = command("prune", commands.prune, "drop the payloads and history of settled entries")
    age(sub, required=True)
    sub.add_argument("--dry-run", action="store_true", help="count them, and change nothing")

    sub = command("migrate", migrate, "bring a ledger from an earlier release to this one's format")
    sub.add_argument("--dry-run", action="store_true", help="read it all and say what would be done, with no lock")
    return parser
