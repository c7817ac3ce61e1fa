"""The commands that find, pause and erase."""

import csv
import io

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support import STORES
from support.modes import attempt
from support.shop import chain, charge_node

from guardednodes import from_context

pytestmark = pytest.mark.parametrize("opener", STORES, indirect=True)


@pytest.fixture(autouse=True)
def order(far, opener):
    graph = chain(charge_node(far, opener(owner=from_context("user")), request="amount"), checkpointer=InMemorySaver())

    def order(id, user):
        attempt(graph.invoke, {"order_id": id, "amount": 4900}, {"configurable": {"thread_id": id, "user": user}})

    order("A", "ann")
    return order


def test_list_finds_a_customers_entries_with_their_requests(cli, order):
    order("B", "bob")
    for asked in (
        ["--owner", "bob"],
        ["--key", "B"],
        ["--owner", "bob", "--since", "1h"],
        ["--key=B", "--since=2020-01-01"],
    ):
        (row,) = cli("list", *asked, "--json")
        assert (row["parts"], row["owner"], "request" in row) == (["B"], "bob", False)
    assert cli("list", "--since", "2999-01-01T00:00+02:00", "--json") == []
    assert "yesterday" in cli("list", "--since", "yesterday", status=2)
    assert cli("list", "--with-request", "--json")[0]["request"] == {"amount": 4900}
    assert cli("list", "--with-request").splitlines()[1].endswith('{"amount": 4900}')
    assert next(csv.DictReader(io.StringIO(cli("list", "--with-request", "--csv"))))["request"] == '{"amount": 4900}'


def test_a_sheet_with_requests_can_be_handed_back(cli, order, far, tmp_path):
    far.before.append(TimeoutError())
    order("B", "bob")
    sheet = cli("list", "--status", "in_doubt", "--with-request", "--csv").replace(",,,,bob", ",not_applied,,,bob")
    (tmp_path / "sheet.csv").write_text(sheet)
    assert "Settled 1" in cli("resolve", "--from", tmp_path / "sheet.csv", "--reason", "looked")


def test_check_and_status_show_a_pause_until_it_is_lifted(cli, order, far):
    assert (
        cli("pause", "shop.charge", "--reason", "an outage", "--by", "ann") == "Paused shop.charge. None is running.\n"
    )
    for command, status in [("pauses", 0), ("status", 0), ("check", 1)]:
        assert "PAUSED: shop.charge" in (out := cli(command, status=status)) and "by ann: an outage" in out
        assert cli(command, "--json", status=status)[0]["paused"] == "shop.charge"
    cli("check", "--older-than", "1h")
    order("B", "bob")
    assert "never sent" in cli("check", status=1) and far.effects == ["A"]
    assert "Paused: 'shop.charge'" in cli("unpause", "--reason", "all is well", status=2)
    cli("unpause", "shop.charge", "--reason", "all is well")
    assert cli("pauses") == "Nothing is paused.\n"


def test_a_name_that_no_entry_has_is_pointed_out(cli):
    assert "NOT paused" in cli("pause", "shop.chrage", "--reason", "an outage")
    assert "Leave it out" in cli("pause", "", "--reason", "an unset variable", status=2)


def test_erase_fails_while_it_must_leave_something(cli, order, far):
    far.before.append(TimeoutError())
    order("B", "ann")
    assert "Would erase 1 entry." in cli("erase", "--owner", "ann", "--reason", "asked", "--dry-run", status=1)
    (done,) = cli("erase", "--owner", "ann", "--reason", "asked", "--json", status=1)
    assert (len(done["erased"]), len(done["left"])) == (1, 1) and "done, erased" in cli("show", done["erased"][0])
    assert "Check the spelling" in cli("erase", "--owner", "anne", "--reason", "asked")
    assert "one of the arguments" in cli("erase", "--reason", "asked", status=2)
