"""What the person on call does, in Chromium, on the page that the command serves."""

import contextlib
import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import STORES
from support.browser import chromium, served

from guardednodes import Applied, EffectPaused, NotApplied, open_ledger

pytestmark = pytest.mark.slow
on_sqlite = pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
on_each = pytest.mark.parametrize("opener", STORES, indirect=True)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Whatever the content policy blocks fails the test, and so does a request that goes elsewhere."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda it: it.url.startswith(("http://127.0.0.1:", "data:")) or problems.append(it.url))
        yield page
        assert problems == []


@pytest.fixture
def visit(page, opener, ledger):
    ledger.pauses()
    where = opener.where
    options = ["--ledger", where["path_or_url"], *(["--schema", where["schema"]] if "schema" in where else [])]
    with contextlib.ExitStack() as stack:
        yield lambda *more: page.goto(stack.enter_context(served(*options, *more)))


def heading(page):
    return expect(page.get_by_role("heading", level=1))


def find(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")
    heading(page).to_have_text(f"Entries for {text}")


def settle(page, verdict, result=""):
    page.get_by_role("radio", name=verdict).check()
    page.get_by_label("as JSON").fill(result)
    page.get_by_label("How do you know?").fill("in the dashboard")
    page.get_by_role("button", name="Settle it").click()


@on_each
def test_a_customers_doubt_is_found_and_settled(page, visit, shop, ledger, far):
    shop.order("A"), shop.doubt("B", "zelda", 1250), shop.doubt("C", "quinn")
    visit()
    assert "token" not in page.url
    heading(page).to_have_text("2 effects are in doubt")
    find(page, "zelda")
    expect(page.get_by_role("listitem")).to_contain_text(["amount: 1250", "Done"])
    page.get_by_role("link", name="shop.charge B").click()
    expect(page.get_by_role("main")).to_contain_text(far.keys[1])
    settle(page, "It happened", '{"receipt": "r-7"}')
    expect(page.get_by_role("status")).to_contain_text("Settled 1 doubt")
    (entry,) = ledger.entries(key="B")
    assert [entry.history[-1][it] for it in ("by", "reason")] == ["ann", "in the dashboard"]
    assert shop.recover() == {"resumed", "waiting"} and far.effects == ["A", "B", "C"]
    assert shop.order("B", "zelda", 1250)["receipt"] == "r-7"


@on_each
def test_thirty_are_settled_at_once_and_one_that_is_not_ticked_is_left(page, visit, shop, ledger, far):
    for number in range(31):
        shop.doubt(f"A{number:02}", lands=False)
    visit()
    page.get_by_role("link", name="Tick all").click()
    page.get_by_label("Choose A07").uncheck()
    page.get_by_role("radio", name="They did not").check()
    page.get_by_label("How do you know?").fill("the provider was down")
    page.get_by_role("button", name="Settle the ticked").click()
    expect(page.get_by_role("status")).to_contain_text("Settled 30 doubts")
    shop.recover()
    assert sorted(far.effects) == [f"A{number:02}" for number in range(31) if number != 7]
    assert [entry.parts for entry in ledger.check()] == [("A07",)]


@on_each
def test_an_effect_is_paused_and_unpaused_by_keyboard_alone(page, visit, shop, ledger, far):
    def switch(name):
        for _ in range(15):
            page.keyboard.press("Tab")
            if " ".join(page.locator(":focus").text_content().split()) == name:
                break
        page.keyboard.press("Enter"), page.keyboard.press("Tab")
        page.keyboard.type("wrong prices\n")

    shop.order("A")
    visit()
    switch("Pause shop.charge")
    expect(page.get_by_role("status")).to_contain_text("Paused")
    assert isinstance(shop.order("B"), EffectPaused) and far.effects == ["A"]
    assert [(it.name, it.by, it.reason) for it in ledger.pauses()] == [("shop.charge", "ann", "wrong prices")]
    switch("Unpause shop.charge")
    expect(page.get_by_role("status")).to_contain_text("lifted")
    assert (shop.recover(), far.effects) == ({"resumed"}, ["A", "B"])


@on_each
def test_a_customer_is_exported_and_erased(page, visit, shop, ledger, far):
    shop.order("A"), shop.order("B", "quinn"), shop.doubt("C")
    visit()
    find(page, "zelda")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    rows = csv.DictReader(Path(download.value.path()).read_text().splitlines())
    assert [row["parts"] for row in rows] == ['["C"]', '["A"]']
    page.get_by_role("link", name="Erase this customer").click()
    page.get_by_label("Why?").fill("ticket 7")
    page.get_by_role("button", name="Erase 1 entry for good").click()
    expect(page.get_by_role("status")).to_contain_text("Erased 1 entry")
    expect(page.get_by_role("main")).to_contain_text("1 entry can't be erased yet")
    assert [(it.parts, it.owner) for it in ledger.entries()] == [((), None), (("B",), "quinn"), (("C",), "zelda")]
    shop.order("A")
    assert far.effects == ["A", "B", "C"]


@on_each
def test_a_verdict_from_a_stale_page_is_refused(page, visit, shop, ledger, far):
    shop.doubt("A", lands=False)
    visit()
    page.get_by_role("link", name="A", exact=True).click()
    heading(page).to_contain_text("shop.charge")
    ledger.resolve(next(ledger.check()), NotApplied())
    shop.doubt("A")
    settle(page, "It did not happen")
    heading(page).to_have_text("This page was out of date")
    assert (shop.recover(), far.effects) == ({"waiting"}, ["A"])
    ledger.resolve(next(ledger.check()), Applied())


@on_sqlite
def test_a_read_only_page_has_no_control_and_refuses_a_form_that_is_put_in(page, visit, shop, ledger):
    shop.doubt("A")
    visit("--read-only")
    expect(page.locator("main button, main input")).to_have_count(0)
    page.get_by_role("link", name="A", exact=True).click()
    expect(page.get_by_role("contentinfo")).to_contain_text("can only look")
    form = '<form method=post action="/do/pause"><input name=everything><input name=reason value=x><button>Go</form>'
    page.get_by_role("main").evaluate("(main, form) => main.innerHTML = form", form)
    page.get_by_role("button", name="Go").click()
    expect(page.locator("body")).to_contain_text("may not do that")
    assert ledger.pauses() == []


@on_sqlite
def test_an_empty_ledger_says_where_it_is(page, visit, opener):
    visit()
    heading(page).to_have_text("This ledger is empty")
    expect(page.get_by_role("main")).to_contain_text(str(opener.where["path_or_url"]))


def test_a_ledger_that_is_out_of_reach_says_what_to_do_and_comes_back(page, own_postgres):
    with open_ledger(own_postgres.url) as ledger:
        ledger.pauses()
    own_postgres.crash()
    with served("--ledger", own_postgres.url) as link:
        assert page.goto(link).status == 503
        heading(page).to_have_text("The ledger is out of reach")
        expect(page.get_by_role("main")).to_contain_text("nothing is being repeated")
        own_postgres.start()
        page.reload()
        heading(page).to_have_text("This ledger is empty")


@on_sqlite
def test_markup_stays_text_and_long_text_fits_a_phone(page, visit, shop, ledger):
    markup = "\"'><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}" + "w" * 200
    shop.doubt(markup, markup, markup, error=markup)
    ledger.pause(reason=markup, by=markup)
    (entry,) = ledger.entries()
    ledger.dismiss(entry, thread_id=entry.thread_id, reason=markup, by=markup)
    page.set_viewport_size({"width": 360, "height": 700})
    visit()
    for link in ("Attention", "Search", "shop.charge", "Erase this entry"):
        page.get_by_role("link", name=link).first.click()
        expect(page.get_by_role("main")).to_contain_text("<img src=x onerror=alert(1)>")
        expect(page.locator("img, script")).to_have_count(0)
        assert page.locator("html").evaluate("html => html.scrollWidth") <= 360


def test_the_demo_has_an_incident(page):
    with served("--demo") as link:
        page.goto(link)
        heading(page).to_have_text("31 effects are in doubt")
