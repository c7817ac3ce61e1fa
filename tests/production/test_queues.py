"""The Celery example and its page, on real workers, and the same graph under `langgraph dev`."""

import json
import threading
import uuid

import pytest
from celery_shop import PATIENCE, open_shop, order, times_out
from langgraph_sdk import get_sync_client
from manual.pages import blocks
from support import ROOT
from support.processes import free_port, is_listening

from guardednodes import Applied, PostgresLedger


@pytest.fixture
def shop(tmp_path, own_postgres):
    with open_shop(tmp_path, own_postgres.url) as shop:
        yield shop


@pytest.mark.slow
def test_the_pages_commands_fulfil_an_order(shop):
    (commands,) = blocks(ROOT / "docs/queues.md", "sh", "Celery with Redis")
    set_up, submit, work = commands.splitlines()
    shop.sh(set_up)
    shop.sh(submit)
    shop.start(work)
    shop.wait_for(shop.finished)
    assert shop.finished() == {"A-1": "charges-1"}
    assert shop.api.orders_in("charges") == shop.api.orders_in("emails") == ["A-1"]


@pytest.mark.slow
def test_a_delivery_that_meets_a_running_effect_is_retried_and_one_that_comes_late_does_nothing(shop):
    sending, may_answer = threading.Event(), threading.Event()

    def slow(record, pid):
        sending.set()
        may_answer.wait(PATIENCE)
        return record()

    shop.api.faults["charges", "A-1"] = slow
    shop.start_workers(2)
    shop.submit("A-1")
    shop.wait_for(sending.is_set)
    shop.submit("A-1")
    shop.wait_for(lambda: (shop.jobs[1], "RETRY", "EffectRunning") in shop.ends())
    may_answer.set()
    shop.wait_for_the_jobs()
    shop.submit("A-1")
    shop.wait_for_the_jobs()
    assert "FAILURE" not in [state for _, state, _ in shop.ends()]
    assert shop.finished() == {"A-1": "charges-1"}
    assert shop.api.orders_in("charges") == shop.api.orders_in("emails") == ["A-1"]


@pytest.mark.slow
def test_a_job_outlasts_the_database_and_a_lost_reply_but_a_refusal_ends_it(shop, own_postgres):
    shop.api.faults["charges", "lost"] = times_out(lands=True)
    shop.api.faults["charges", "declined"] = lambda record, pid: 402
    shop.start_workers(1)
    own_postgres.crash()
    shop.submit("lost")
    shop.wait_for(lambda: (shop.jobs[0], "RETRY", "OperationalError") in shop.ends())
    own_postgres.start()
    shop.submit("declined")
    shop.wait_for_the_jobs()
    assert [end[1:] for end in shop.ends() if end[0] == shop.jobs[1]] == [("FAILURE", "Refused")]
    assert shop.finished() == {"lost": "charges-1"}
    assert shop.api.orders_in("charges") == shop.api.orders_in("emails") == ["lost"]


@pytest.mark.slow
def test_the_pages_code_redelivers_a_thread_that_stopped_on_langgraph_server(shop):
    (code,) = blocks(ROOT / "docs/queues.md", "python", "LangGraph Server")
    exec(code, page := {})
    served = {"dependencies": ["."], "graphs": {"shop": "./celery_worker.py:builder"}}
    (shop.folder / "langgraph.json").write_text(json.dumps(served))
    shop.env.update(LANGGRAPH_CLI_NO_ANALYTICS="1", LANGGRAPH_NO_VERSION_CHECK="true")
    port = free_port()
    shop.start(f"langgraph dev --host 127.0.0.1 --port {port} --no-browser --no-reload")
    shop.wait_for(lambda: is_listening(port))
    client, thread_id = get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None), str(uuid.uuid4())

    shop.api.faults["emails", "A-1"] = times_out(lands=True)
    for error in ("HTTPStatusError", "EffectInDoubt"):
        with pytest.raises(Exception, match=error):
            page["deliver"](client, thread_id, order("A-1"))
    with PostgresLedger(shop.database_url, schema="effects") as ledger:
        page["redeliver_stopped"](client, ledger, lambda thread_id: order("A-1"))
        assert len(client.runs.list(thread_id)) == 2  # it leaves a doubt alone
        (doubt,) = ledger.check()
        ledger.resolve(doubt, Applied(), reason="in the mail log")
        assert [entry.stopped_threads for entry in ledger.check()] == [(thread_id,)]
        page["redeliver_stopped"](client, ledger, lambda thread_id: order("A-1"))
        shop.wait_for(lambda: client.threads.get(thread_id)["values"].get("emailed"))
        assert list(ledger.check()) == []
    assert page["deliver"](client, thread_id, order("A-1"))["receipt"] == "charges-1"
    assert shop.api.orders_in("charges") == shop.api.orders_in("emails") == ["A-1"]
