"""`resolve --from`: a file of verdicts, as `list` writes it and as people save it."""

import csv
import io
import json
import shlex
import sys

import pytest
from support.modes import attempt
from support.shop import DAY, NOW, charge_node

from guardednodes import Applied, NotApplied, guarded_node, idempotency_key

A, B, C = (idempotency_key("shop.charge", order) for order in "ABC")
RECEIPT = {"receipt": 'reçu; "1", 2'}
SETTLED = [("done", RECEIPT), ("failed", None), ("in_doubt", None)]
on_sqlite = pytest.mark.parametrize("opener", ["sqlite"], indirect=True)


@pytest.fixture
def ledger(opener):
    return opener()


@pytest.fixture
def charge(far, ledger):
    """It has left a doubt on each of A, B and C."""
    node = charge_node(far, ledger, in_flight_for=NOW)
    for order in "ABC":
        far.before.append(ConnectionError())
        attempt(node, {"order_id": order})
    return node


@pytest.fixture
def resolve(cli, tmp_path, charge):
    def resolve(content, *options, status=0):
        (tmp_path / "verdicts").write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("resolve", "--from", tmp_path / "verdicts", "--reason", "looked", *options, status=status)

    return resolve


def filled_in(cli, **dialect):
    header, *rows = csv.reader(io.StringIO(cli("list", "--status", "in_doubt", "--csv")))
    rows[0][-3:] = "applied", json.dumps(RECEIPT, ensure_ascii=False), "on the statement"
    rows[1][-3] = "not_applied"
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows])
    return text.getvalue()


def outcomes(ledger):
    return [(entry.status, entry.update) for entry in ledger.entries()]


def test_a_sheet_is_checked_then_applied_and_is_safe_to_run_again(cli, resolve, ledger, charge, far):
    sheet, before = filled_in(cli), list(ledger.entries())
    assert "Would settle 2: 1 applied, 1 not applied. 1 had no verdict." in resolve(sheet, "--dry-run")
    assert list(ledger.entries()) == before
    counts = {"applied": 1, "not_applied": 1, "already_settled": 0, "no_verdict": 1, "dry_run": False}
    assert (resolve(sheet, "--json"), outcomes(ledger)) == ([counts], SETTLED)
    assert [ledger.get(id).history[-1]["reason"] for id in (A, B)] == ["on the statement", "looked"]

    far.after.append(ConnectionError())
    attempt(charge, {"order_id": "B"})  # this one lands, and the old verdict must not be taken for one about it
    assert "Settled 0: 0 applied, 0 not applied. 2 had been settled that way already." in resolve(sheet)
    assert "has been sent again" in resolve(f"id,verdict\n{B},not_applied", status=2)
    assert ledger.get(B).status == "in_doubt"


def test_a_row_with_no_seen_for_an_entry_that_was_sent_again_is_refused_before_any_is_applied(resolve, ledger, far):
    far.before += [ConnectionError(), ConnectionError()]
    for _ in range(2):
        attempt(charge_node(far, ledger, in_flight_for=NOW, dedupes_for=DAY), {"order_id": "D"})
    again, before = ledger.get(idempotency_key("shop.charge", "D")), list(ledger.entries())
    assert (again.status, again.attempts) == ("in_doubt", 2)

    sheet = f"id,verdict,seen\n{A},applied\n{again.id},not_applied,"
    assert "line 3: shop.charge['D'] has been sent again" in resolve(sheet, status=2)
    assert list(ledger.entries()) == before
    assert "Settled 2" in resolve(sheet + again.seen)


def test_a_corrected_update_is_not_passed_over(cli, resolve, ledger):
    resolve(sheet := filled_in(cli))
    for corrected in (sheet.replace("reçu", "receipt"), f'id,verdict,update\n{A},applied,"{{""receipt"": 1}}"'):
        assert "line 2: shop.charge['A'] was settled with another update" in resolve(corrected, status=2)
    resolve(json.dumps({"id": A, "verdict": "applied", "update": {"receipt": 1}, "seen": ledger.get(A).seen}))
    assert ledger.get(A).update == {"receipt": 1}


def test_a_sheet_says_how_each_attempt_ended(cli, charge):
    assert {row["error"] for row in csv.DictReader(io.StringIO(cli("list", "--csv")))} == {"ConnectionError"}


def test_json_lines_come_from_standard_input(cli, ledger, charge, monkeypatch):
    a, b, c = cli("list", "--json")
    rows = [a | {"verdict": "applied", "update": RECEIPT}, b | {"verdict": "not_applied"}, c]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(map(json.dumps, rows)).encode())))
    cli("resolve", "--from", "-", "--reason", "looked")
    assert outcomes(ledger) == SETTLED


SAVED = {
    "with a byte order mark": ({}, lambda text: "\ufeff" + text),
    "with semicolons": ({"delimiter": ";"}, str),
    "with tabs": ({"delimiter": "\t"}, str),
    "with every cell in quotes": ({"quoting": csv.QUOTE_ALL}, str),
    "with old Mac line ends": ({"lineterminator": "\r"}, str),
    "with empty rows and columns": ({}, lambda text: text.replace("\r\n", ",,\n,,,\n\n")),
    "with no apostrophes": ({}, lambda text: text.replace("'", "")),
    "with capitals and spaces": ({}, lambda text: text.replace("verdict", " Verdict").replace("not_a", " Not A")),
    "under a title": ({}, lambda text: '[Draft] "Friday; by id, with a verdict\n\nFor Sam,,,\n' + text),
    "with semicolons, under a title with commas": ({"delimiter": ";"}, lambda text: "Doubts, May, 2026\n" + text),
    "under Excel's sep line": ({"delimiter": ";"}, lambda text: "sep=;\r\n" + text),
}


@on_sqlite
@pytest.mark.parametrize("how", SAVED)
def test_a_sheet_as_a_spreadsheet_saves_it_gives_the_same_result(how, cli, resolve, ledger):
    dialect, change = SAVED[how]
    resolve(change(filled_in(cli, **dialect)))
    assert outcomes(ledger) == SETTLED


@on_sqlite
def test_columns_of_the_users_own_are_named_and_ignored(cli, resolve, ledger):
    own = ["Notes", "notes", "date", "paid", "order id", "seen by", "region", "sent"]
    header, *rows = filled_in(cli).splitlines()
    shown = resolve("\n".join([",".join([*own, header]), *("asked Sam," * len(own) + row for row in rows)]))
    assert outcomes(ledger) == SETTLED
    assert "Ignored: 'notes', 'date', 'paid', 'order id', 'seen by', 'region', 'sent'." in shown


@on_sqlite
def test_json_lines_may_have_notes_and_capitals(resolve, ledger):
    rows = [{"id": A, "verdict": "applied", "Update": RECEIPT, "notes": [1]}, {"ID": B, "Verdict": "not_applied"}]
    resolve("\n".join(map(json.dumps, rows)))
    assert outcomes(ledger) == SETTLED


@on_sqlite
def test_one_bad_line_is_named_and_nothing_is_changed(resolve, ledger):
    good, as_json = f"id,verdict,update,seen\n{A},applied\n", json.dumps({"id": A, "verdict": "applied"}) + "\n\n"
    before = list(ledger.entries())
    for content, words in [
        (good + f"{B},yes", "line 3: its verdict must be applied or not_applied"),
        (good + ",applied", "line 3: it has no id"),
        (good + "ffffffff,applied", "has no entry 'ffffffff'"),
        (good + f"{A[:8]},not_applied", "line 3: line 2 is about the same entry"),
        (good + f"{B},not_applied,{{}}", "line 3: it has an update, which goes only with"),
        (good + f"{B},,{{}}", "line 3: it has an update, which goes only with"),
        (good + f"{B},applied,{{“receipt”: 1}}", "line 3: its update is not JSON"),
        (good + f"{B},applied,{{“receipt”: 1}}", "straight quotes"),
        (good + f'{B},applied,"{{""receipt"":\xa01}}"', "character 12 is a no-break space"),
        (f'id,verdict,result\n{A},applied,"{{""receipt"": 1}}"', "line 2: 'result' holds JSON"),
        (as_json + json.dumps({"id": B, "verdict": "applied", "result": RECEIPT}), "line 3: 'result' holds JSON"),
        (f"id,verdict,seen,sene\n{A},applied,{before[0].seen},0123456789ab", "'sene' looks like 'seen'"),
        (f"id,verdict,seen,sene\n{A},applied,,1.23E+11", "'sene' looks like 'seen'"),
        (good + f"{B},applied,7", "line 3: "),
        (good + f"{B},applied,,1.23E+11", "line 3: "),
        (good + f"{B},applied,,,more", "line 3: it has a cell under no column"),
        (good + f'{B},applied,"{{', "line 3: it is not CSV"),
        ((good + f'{B},applied,"""é"""').encode("cp1252"), "Line 3 is not UTF-8"),
        (good.encode("utf-16"), "Line 1 is not UTF-8"),
        (f"{A},applied", "it has no column 'id'"),
        (f"Doubts\n\nid,outcome\n{A},applied", "Line 3 must be a header such as `list --csv` writes, but it has no"),
        ("Doubts\n" + good + f"{B},yes", "line 4: its verdict must be"),
        (f"{B},applied\n" + good, "Line 1 has a verdict, and is above the header on line 2"),
        (good.replace("update", "updaet"), "'updaet' looks like 'update'"),
        (good.replace("update", "Update (JSON)"), "'update (json)' looks like 'update'"),
        (good.replace("seen", "sene"), "'sene' looks like 'seen'"),
        (good.replace("seen", "seen,reasons"), "'reasons' looks like 'reason'"),
        (good.replace("seen", "verdicts"), "'verdicts' looks like 'verdict'"),
        (good.replace("update", "verdict"), "the column 'verdict' twice"),
        (f"[\n{as_json}]", "one JSON object on each line, not a list"),
        ("// Friday\n" + as_json, "line 1: it is not one JSON object"),
        (as_json + '{"id": ', "line 3: it is not one JSON object"),
        (as_json + json.dumps({"id": B, "verdict": True}), "line 3: its verdict must be text"),
        (as_json + json.dumps({"id": B, "verdcit": "applied"}), "line 3: 'verdcit' looks like 'verdict'"),
        (
            as_json + json.dumps({"id": B, "verdict": "", "Verdict": "applied"}),
            "line 3: it has the column 'verdict' tw",
        ),
    ]:
        assert words in resolve(content, status=2), content
    assert list(ledger.entries()) == before


def test_a_verdict_on_an_entry_that_has_moved_on_since_it_was_listed_is_refused(cli, resolve, ledger):
    sheet = filled_in(cli)
    ledger.resolve(A, NotApplied(), reason="a colleague looked")
    ledger.resolve(B, Applied(), reason="a colleague looked")
    assert "2 lines can't be taken, so nothing was changed" in resolve(sheet, status=2)
    assert [status for status, _ in outcomes(ledger)] == ["failed", "done", "in_doubt"]


@on_sqlite
def test_the_two_forms_of_resolve_are_not_mixed(cli, charge, ledger, tmp_path):
    for arguments, words in [
        (["--from", tmp_path / "missing.csv"], "can't be read: No such file"),
        ([A, "--from", "-"], "Give none beside it"),
        ([A], "needs an ID and one of"),
        ([A, "--applied", "--dry-run"], "--dry-run goes with --from"),
    ]:
        assert words in cli("resolve", *arguments, "--reason", "x", status=2)
    assert ledger.get(A).status == "in_doubt"


@on_sqlite
def test_no_exported_cell_is_taken_for_a_formula_a_number_or_a_date(cli, ledger):
    for text in ["=1+1", "+1", "-1", "@SUM(A1)", "007", "1-2", "a;=1+1", "a,=1+1", "é"]:
        guarded_node(lambda state: None, name=text, key="n", request=(), ledger=ledger)({"n": text})
    exported = cli("list", "--csv")
    assert exported.isascii() and not {";", "\t"} & set(exported)
    for row in csv.DictReader(io.StringIO(exported)):
        assert all(row[name][0] in "'[" or row[name][0].isalpha() for name in ("seen", "name", "parts", "threads"))


@on_sqlite
def test_json_in_the_users_own_column_is_ignored_beside_an_update_column(resolve):
    assert "Settled 1" in resolve(f'id,verdict,update,result\n{A},applied,,"{{""receipt"": 1}}"')


@on_sqlite
def test_applied_with_no_json_says_so_and_how_to_give_a_result(cli, charge, ledger):
    shown = cli("resolve", A, "--applied", "--reason", "looked")
    assert "No result was recorded" in shown
    cli(*(json.dumps(RECEIPT) if word == "JSON" else word for word in shlex.split(shown.split("`")[1])[1:]))
    assert ledger.get(A).update == RECEIPT
    assert "No result" not in cli("resolve", B, "--applied", json.dumps(RECEIPT), "--reason", "looked")
    assert "No result" not in cli("resolve", C, "--not-applied", "--reason", "looked")
