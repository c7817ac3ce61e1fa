"""Who is let in, and what a request that no screen would make can do."""

import csv
import dataclasses
import html
import re

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient
from support.modes import attempt
from support.shop import ORDER, chain, charge_node

from guardednodes import Applied, GuardConfigError, Reversible, guarded_node, rollback_node, ui
from guardednodes.ui._gate import ACTIONS
from guardednodes.ui._serve import local_app

pytestmark = pytest.mark.parametrize("opener", ["sqlite"], indirect=True)
HERE = "http://127.0.0.1:8000"
PAUSE = {"everything": "", "reason": "a drill"}


def client_of(ledger, may=ACTIONS):
    return TestClient(ui.app(ledger, authorize=lambda request: ("ann", may)), base_url=HERE)


def local_client(ledger, read_only=False):
    return TestClient(local_app(ledger, "secret", 8000, "ann", read_only=read_only), base_url=HERE)


def state_of(ledger):
    return list(ledger.entries()), ledger.pauses()


def hidden(response, action):
    """The hidden fields of the first form that goes there."""
    form = re.search(rf'action="[^"]*/do/{action}".*?</form>', response.text, re.DOTALL)[0]
    fields = re.findall(r'type="hidden" name="(\w+)"(?: value="(.*?)")?', form)
    return {name: html.unescape(value) for name, value in fields}


@pytest.fixture
def requests(shop, ledger):
    """For each route, a request that works for one who may make it."""
    shop.order("A"), shop.order("B", "quinn"), shop.doubt("C", "kim"), shop.doubt("D", "kim")
    ledger.pause("shop.refund")
    page, (done, _, doubt, other) = client_of(ledger), (f"/entries/{it.id}" for it in ledger.entries())
    screens = {"settle": doubt, "dismiss": other, "redo": done, "unpause": "/", "erase": "/erase?owner=quinn"}
    forms = {name: hidden(page.get(path), name) for name, path in screens.items()} | {"pause": PAUSE}
    made = []
    for route in page.app.routes:
        if "GET" in route.methods:
            made.append(("GET", f"{route.path}?owner=zelda".replace("/entries/{id}", doubt), None))
        else:
            form = {**forms[route.path.removeprefix("/do/")], "reason": "why", "verdict": "applied"}
            made.append(("POST", route.path, form))
    return made


def statuses(client, requests, **options):
    return [client.request(*it[:2], data=it[2], follow_redirects=False, **options).status_code for it in requests]


def test_every_route_works_with_the_token_and_each_action_changes_the_ledger(requests, ledger):
    client = local_client(ledger)
    assert client.get("/search?token=secret&q=A").url == f"{HERE}/search?q=A"
    for request in requests:
        before, is_action = state_of(ledger), request[0] == "POST"
        assert (statuses(client, [request]), state_of(ledger) != before) == ([303 if is_action else 200], is_action)


def test_no_route_answers_without_the_token_or_authorize(requests, ledger):
    async def nobody(request):
        return None

    wrong, before = local_client(ledger), state_of(ledger)
    wrong.cookies["guardednodes-8000"] = "secre"
    others = [("GET", "/nowhere", None), ("GET", "/?token=", None), ("GET", "/?token=é", None), ("HEAD", "/", None)]
    mounted = [TestClient(ui.app(ledger, authorize=it)) for it in (nobody, lambda request: False)]
    for client in (local_client(ledger), wrong, *mounted):
        assert set(statuses(client, [*requests, *others])) == {403}
    assert state_of(ledger) == before


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "elsewhere.test:8000"},
        {"host": "127.0.0.1.elsewhere.test", "origin": "http://127.0.0.1.elsewhere.test"},
        {"origin": "http://elsewhere.test"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:9000"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
    ids=str,
)
def test_another_site_or_host_gets_nothing_even_with_the_cookie(headers, requests, ledger):
    client, before = local_client(ledger), state_of(ledger)
    found = statuses(client, requests, headers={**headers, "cookie": "guardednodes-8000=secret"})
    assert (set(found), state_of(ledger)) == ({403}, before)


def test_another_site_may_link_to_it_but_not_submit_a_form(ledger):
    client, headers = client_of(ledger), {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}
    policy = client.get("/", headers=headers).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "script" not in policy and "unsafe" not in policy
    assert (client.post("/do/pause", data=PAUSE, headers=headers).status_code, ledger.pauses()) == (403, [])


def test_each_action_needs_its_own_right_and_a_reason(requests, ledger):
    reader, before = local_client(ledger, read_only=True), state_of(ledger)
    reader.get("/?token=secret")
    for method, path, form in (it for it in requests if it[0] == "POST"):
        others = ACTIONS - {path.removeprefix("/do/").removeprefix("un")}
        for client in (reader, client_of(ledger, others)):
            assert statuses(client, [(method, path, form)]) == [403]
        assert statuses(client_of(ledger), [(method, path, {**form, "reason": " "})]) == [400]
    assert state_of(ledger) == before


def test_a_form_that_is_sent_twice_is_stale_the_second_time(requests, shop, ledger, far):
    for request in (it for it in requests if it[0] == "POST" and it[1] != "/do/pause"):
        for status in (303, 409):
            assert statuses(client_of(ledger), [request]) == [status], request
            shop.order("A")
    assert far.effects == ["A", "B", "C", "D", "A"]


def test_one_stale_entry_stops_a_verdict_on_many(shop, ledger):
    shop.doubt("A"), shop.doubt("B")
    first, second = ledger.check()
    ledger.resolve(second, Applied())
    form = {"entry": [f"{it.id} {it.seen}" for it in (first, second)], "verdict": "not_applied", "reason": "why"}
    assert client_of(ledger).post("/do/settle", data=form).status_code == 409
    assert ledger.get(first.id).status == "in_doubt"


@pytest.mark.parametrize("grant", [True, "ann", ("ann", "settle"), ("", ()), ("ann", {"setle"})], ids=str)
def test_an_unclear_answer_from_authorize_lets_nobody_in(grant, ledger):
    with pytest.raises(GuardConfigError, match="authorize must give"):
        TestClient(ui.app(ledger, authorize=lambda request: grant)).get("/")


def test_it_can_not_be_built_without_authorize(ledger):
    with pytest.raises(TypeError, match="authorize"):
        ui.app(ledger)
    with pytest.raises(GuardConfigError, match="authorize"):
        ui.app(ledger, authorize=None)


def test_under_a_prefix_every_link_and_redirect_keeps_it(shop, ledger):
    shop.order("A"), shop.doubt("B")
    site = FastAPI()
    site.mount("/admin/on-call", client_of(ledger).app)
    client, waiting, seen = TestClient(site), ["/admin/on-call/"], set()
    while waiting:
        response = client.get(waiting.pop())
        links = {html.unescape(it) for it in re.findall(r'(?:href|action)="(/[^"#]*)', response.text)}
        assert response.status_code == 200 and all(it.startswith("/admin/on-call/") for it in links)
        waiting += [it for it in links - seen if "/do/" not in it]
        seen |= links
    assert len(seen) > 15
    assert "Everything is paused" in client.post("/admin/on-call/do/pause", data=PAUSE).text


def test_no_exported_cell_can_be_taken_for_a_formula(shop, ledger):
    for text in ("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", 'x",=1', "x;=1", "x\n=1"):
        shop.doubt(text, text, text, error=text)
    text = client_of(ledger).get("/search.csv").text
    for delimiter in ",;\t":
        rows = list(csv.reader(text.splitlines(), delimiter=delimiter))
        assert len(rows) == 9 and not any(cell.startswith(tuple("=+-@\t")) for row in rows for cell in row)


def test_pages_of_a_search_miss_nothing_and_repeat_nothing(shop, ledger):
    for number in range(110):
        shop.order(f"A{number}", "A7" if number else "quinn")
    client, link, found = client_of(ledger), "/search?q=A7", []
    while link:
        text = client.get(link).text
        found += re.findall(r"shop.charge (A\d+)", text)
        link = html.unescape("".join(re.findall(r'href="(.*?)">Older', text)))
    assert found == [f"A{number}" for number in range(109, 0, -1)]


@pytest.mark.parametrize(
    "path",
    [
        "/search?status=x",
        "/search?hours=x",
        "/search?after=x",
        "/search.csv?status=x",
        "/erase",
        "/erase?id=x",
        "/entries/x",
    ],
)
def test_a_damaged_link_gets_a_screen_that_says_so(path, ledger):
    response = client_of(ledger).get(path)
    assert response.status_code in (400, 404) and 'role="alert"' in response.text


@dataclasses.dataclass
class Receipt:
    number: str
    made = 0

    def __post_init__(self):
        Receipt.made += 1


def test_no_stored_class_is_loaded(ledger):
    node = guarded_node(lambda state: {"receipt": Receipt("r-7")}, name="n", key="order_id", request=(), ledger=ledger)
    chain(node).invoke({"order_id": "A"})
    client, path = client_of(ledger), f"/entries/{next(ledger.entries()).id}"
    before, screen = Receipt.made, client.get(path)
    assert "r-7" in screen.text and client.get("/search.csv").status_code == 200
    assert "One repeat is permitted" in client.post("/do/redo", data={**hidden(screen, "redo"), "reason": "x"}).text
    assert Receipt.made == before


def test_an_undo_that_is_in_doubt_is_settled_beside_its_own_key(far, ledger):
    node = charge_node(far, ledger, recovery=Reversible(lambda entry: 1 / 0))
    attempt(chain(node, rollback_node(node)).invoke, ORDER)
    client, (effect, undo) = client_of(ledger), ledger.entries()
    text = client.get(f"/entries/{effect.id}").text
    assert "/do/settle" not in text and f"/entries/{undo.id}" in text
    assert hidden(client.get(f"/entries/{undo.id}"), "settle")["entry"].startswith(undo.key)


def test_a_result_can_be_put_right_while_its_job_waits_and_its_fields_are_named(shop, ledger):
    shop.order("A"), shop.doubt("B")
    client, path = client_of(ledger), f"/entries/{next(ledger.check()).id}"
    assert "have <code>receipt</code>" in client.get(path).text
    for result in ("", '{"receipt": "r-7"}'):
        form = {**hidden(client.get(path), "settle"), "verdict": "applied", "result": result, "reason": "looked"}
        assert client.post("/do/settle", data=form).status_code == 200
    assert (shop.recover(), shop.order("B")["receipt"]) == ({"resumed"}, "r-7")


def test_it_says_when_nothing_will_send_what_did_not_happen(far, ledger):
    far.before.append(TimeoutError())
    attempt(charge_node(far, ledger), ORDER)
    client, path = client_of(ledger), f"/entries/{next(ledger.check()).id}"
    screen = client.get(path)
    assert "Its job waits" not in screen.text
    form = {**hidden(screen, "settle"), "verdict": "not_applied", "reason": "looked"}
    assert "nothing will send it" in client.post("/do/settle", data=form).text


@pytest.mark.parametrize(("name", "is_known"), [("shop.charge", True), ("shop.charge:undo", True), ("shop.*", False)])
def test_a_pause_of_a_name_that_no_entry_has_is_not_reported_as_working(name, is_known, shop, ledger):
    shop.order("A")
    text = client_of(ledger).post("/do/pause", data={"name": name, "reason": "why"}).text
    assert ("No worker will start it" in text, "may have stopped nothing" in text) == (is_known, not is_known)


def test_the_start_of_an_id_leads_to_its_entry(shop, ledger):
    shop.order("A")
    id = next(ledger.entries()).id
    assert client_of(ledger).get(f"/search?q={id[:13]}").url.path == f"/entries/{id}"
