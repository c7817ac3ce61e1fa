"""The commands that work on a ledger. Each is a thin layer over a library call."""

from __future__ import annotations

import dataclasses
import json
import sys
from argparse import Namespace

import guardednodes
from guardednodes import Applied, Entry, Ledger, LedgerError

from . import output, sheet
from .arguments import ledger_in, load
from .batch import resolve_many

_NO_SUCH_ID = "00000000-0000-0000-0000-000000000000"  # a whole id, since a shorter one may start several


def _get(ledger: Ledger, id: str) -> Entry:
    if (entry := ledger.get(id)) is None:
        raise LedgerError(f"There is no entry {id!r}. `guardednodes list` shows their ids.")
    return entry


def list_entries(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        ledger._lists_payloads = args.with_request
        asked = {name: getattr(args, name) for name in ("name", "status", "owner", "key", "since", "older_than")}
        entries = ledger.entries(thread_id=args.thread, **asked)
        if args.csv:
            sys.stdout.writelines(sheet.lines(entries, with_request=args.with_request))
        else:
            output.print_entries(entries, args.json, "No entries match.", with_request=args.with_request)
    return 0


def show(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        output.print_entry(_get(ledger, args.id), args.json)
    return 0


def resolve(args: Namespace) -> int:
    if args.source is not None:
        return resolve_many(args)
    with ledger_in(args) as ledger:
        entry = ledger.resolve(_as_seen(ledger, args), args.verdict, reason=args.reason, by=args.by)
    dismissed = {thread for event in entry.history for thread in event.get("threads", ())}
    threads = entry.stopped_threads or [thread for thread in [entry.thread_id] if thread and thread not in dismissed]
    job = f"thread {', '.join(threads)}" if threads else "its job"
    then = f" Resume {job} to go on." if threads or not dismissed else ""
    how = f"settled as {entry.status}"
    if "amends" in entry.history[-1]:
        how = "amended. A thread that has got past it keeps the old result, which update_state can correct"
        then = then if entry.stopped_threads else ""
    return _changed(args, entry, f"is {how}.{_on_no_result(entry, args.verdict)}{then}")


def _on_no_result(entry: Entry, verdict: object) -> str:
    """Nothing reads the result of an undo or the like."""
    is_follow_up = entry.name.endswith((":undo", ":discard", ":promote"))
    if verdict != Applied({}) or entry.status != "done" or entry.update or is_follow_up:
        return ""
    command = f"guardednodes resolve {entry.id} --seen {entry.seen} --applied JSON --reason 'its result'"
    return f" No result was recorded. If the job needs one, first run `{command}` on this ledger, with it as JSON."


def dismiss(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        entry = ledger.dismiss(_as_seen(ledger, args), thread_id=args.thread, reason=args.reason, by=args.by)
    last = next(event for event in reversed(entry.history) if event["event"].endswith("dismissed"))
    what = f"thread {', '.join(last['threads'])}" if "threads" in last else "its alert"
    left = f" Still stopped on it: {', '.join(entry.stopped_threads)}." if entry.stopped_threads else ""
    return _changed(args, entry, f"has had {what} dismissed.{left}")


def _as_seen(ledger: Ledger, args: Namespace) -> Entry | str:
    id: str = args.id
    return id if args.seen is None else dataclasses.replace(_get(ledger, id), seen=args.seen.strip().lower())


def redo(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        entry = ledger.redo(_as_seen(ledger, args), reason=args.reason, by=args.by)
    return _changed(args, entry, "will act once more, under a new key, when its job is next run.")


def _changed(args: Namespace, entry: Entry, sentence: str) -> int:
    print(output.as_json(entry) if args.json else output.escaped(f"{entry.name}{list(entry.parts)} {sentence}"))
    return 0


def check(args: Namespace) -> int:
    with ledger_in(args) as ledger:
        before = ledger._before(args.older_than)
        paused = output.print_pauses([it for it in ledger.pauses() if it.since.timestamp() <= before], args.json)
        if_none = f"Nothing {'else ' * bool(paused)}needs attention."
        return int(paused + output.print_entries(ledger.check(args.older_than), args.json, if_none) > 0)


def sweep_doubts(args: Namespace) -> int:
    with ledger_in(args, inert=False) as ledger:
        ledger.get(_NO_SUCH_ID)  # a mistyped location fails here, before any module can create it
        entries = guardednodes.sweep(*map(load, args.guards), ledger=ledger, wait=args.wait)
    output.print_entries(entries, args.json, "These guards have no doubts.", with_why=True)
    return int(any(entry.status == "in_doubt" for entry in entries))


def prune(args: Namespace) -> int:
    shown = output.Progress()

    def progress(count: int, share: float) -> None:
        shown.show(f"{share:4.0%} of the ledger covered, {count:,} so far", is_last=share == 1)

    with ledger_in(args) as ledger:
        count = ledger.prune(args.older_than, dry_run=args.dry_run, progress=progress)
    sentence = f"{'Would prune' if args.dry_run else 'Pruned'} {output.counted(count, 'entry')}."
    print(json.dumps({"pruned": count, "dry_run": args.dry_run}) if args.json else sentence)
    return 0
