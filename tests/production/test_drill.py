"""The runbook's drill: 200 orders on three Celery workers, five SIGKILLs, and an outage that leaves 50 doubts."""

import csv

import pytest
from celery_shop import open_shop, times_out
from manual.pages import blocks
from support import ROOT

from guardednodes import PostgresLedger

ORDERS = [f"A-{number:03}" for number in range(200)]
KILLED_IN_EMAIL = ["A-050", "A-070"]  # doubts too, since no email can be looked up
LOST_CHARGES, LOST_EMAILS = ORDERS[140:170], ORDERS[170:190]
DELIVERED_TWICE = ORDERS[100:110]
STOPPED = {*KILLED_IN_EMAIL, *LOST_CHARGES, *LOST_EMAILS}


def have_a_bad_night(shop):
    """Each fault is tied to an order, so the damage is the same however the workers are scheduled."""
    faults = shop.api.faults
    faults["charges", "A-010"] = shop.kills_the_worker("A-010", lands=True)
    faults["charges", "A-020"] = shop.kills_the_process(lands=True)
    faults["charges", "A-030"] = shop.kills_the_worker("A-030", lands=False)
    faults["emails", "A-050"] = shop.kills_the_worker("A-050", lands=True)
    faults["emails", "A-070"] = shop.kills_the_process(lands=False)
    for book, lost in (("charges", LOST_CHARGES), ("emails", LOST_EMAILS)):
        faults.update({(book, id): times_out(lands=number % 2 == 0) for number, id in enumerate(lost)})

    shop.start_workers(3)
    for id in sorted(ORDERS[:140] + DELIVERED_TWICE):
        shop.submit(id)
    shop.wait_for_the_jobs()
    shop.api.look_ups_fail = True
    for id in ORDERS[140:]:
        shop.submit(id)
    shop.wait_for_the_jobs()
    shop.api.look_ups_fail = False
    assert len(shop.kills) == 5 and not faults
    assert "FAILURE" not in [state for _, state, _ in shop.ends()]


def fill_in_the_verdicts(path, emails):
    """As a person would, from the mail provider's log."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    sent = {email["reference"] for email in emails}
    with path.open("w", newline="") as file:
        sheet = csv.DictWriter(file, list(rows[0]))
        sheet.writeheader()
        sheet.writerows({**row, "verdict": "applied" if row["key"] in sent else "not_applied"} for row in rows)


@pytest.mark.slow
def test_the_runbook_finishes_every_order_with_one_charge_and_one_email(tmp_path, own_postgres):
    steps = blocks(ROOT / "docs/runbook.md", "sh", "After an outage")
    exports, *commands = "".join(steps).splitlines()
    with open_shop(tmp_path, own_postgres.url) as shop, PostgresLedger(own_postgres.url, schema="effects") as ledger:

        def follow(name, *, status, doubts, waiting):
            """Run the runbook's next command. `check` must then name exactly the threads that have not finished."""
            command = commands.pop(0)
            assert command.startswith(f"guardednodes {name}")
            said = shop.sh(f"{exports}\n{command}", status)
            listed = list(ledger.check())
            assert sum(entry.status == "in_doubt" for entry in listed) == doubts
            assert set(ORDERS) - set(shop.finished()) == waiting
            assert {thread for entry in listed for thread in entry.stopped_threads} == {f"order-{id}" for id in waiting}
            return said

        have_a_bad_night(shop)
        assert len(LOST_CHARGES + LOST_EMAILS) == 50
        books = {name: list(rows) for name, rows in shop.api.books.items()}

        follow("status", status=0, doubts=52, waiting=STOPPED)
        follow("check", status=1, doubts=52, waiting=STOPPED)
        follow("sweep", status=1, doubts=22, waiting=STOPPED)
        follow("list", status=0, doubts=22, waiting=STOPPED)
        fill_in_the_verdicts(tmp_path / "doubts.csv", shop.api.books["emails"])
        follow("resolve", status=0, doubts=22, waiting=STOPPED)  # a dry run
        follow("resolve", status=0, doubts=0, waiting=STOPPED)
        assert shop.sh(f"{exports}\nguardednodes check", status=1).count("1 thread stopped") == 52
        follow("recover", status=1, doubts=0, waiting=STOPPED)  # a dry run
        assert shop.api.books == books
        follow("recover", status=0, doubts=0, waiting=set())
        assert follow("check", status=0, doubts=0, waiting=set()) == "Nothing needs attention.\n"
        assert commands == []

        assert shop.api.orders_in("charges") == shop.api.orders_in("emails") == ORDERS
        receipts = {charge["order_id"]: charge["id"] for charge in shop.api.books["charges"]}
        assert (
            shop.finished() == receipts == {email["order_id"]: email["receipt"] for email in shop.api.books["emails"]}
        )
