import asyncio
import email
import smtplib
import threading
from datetime import timedelta

import pytest
from langgraph.types import Command
from patterns.harness import example, ledger_in

from guardednodes import Applied, GateRefused, NotApplied, answer
from guardednodes.testing import crash_test

NOTICE = {"notice_id": "N-1", "to": "team@example.com", "subject": "Maintenance", "body": "Tonight at ten."}


class Mailbox:
    """An aiosmtpd handler. `fault` is for the next message: "drop request", "drop reply" or "refuse"."""

    def __init__(self):
        self.messages, self.fault, self.port = [], None, None

    async def handle_DATA(self, server, session, envelope):
        fault, self.fault = self.fault, None
        if fault == "refuse":
            return "451 Try again later"
        if fault != "drop request":
            self.messages.append(email.message_from_bytes(envelope.content))
        if fault:
            server.transport.abort()
        return "250 OK"

    def connect(self):
        return smtplib.SMTP("127.0.0.1", self.port, local_hostname="localhost", timeout=10)

    def received(self):
        return [(message["To"], message["Subject"]) for message in self.messages]


@pytest.fixture(scope="module")
def pattern():
    pattern = example("smtp_email", "aiosmtpd")
    pattern.IN_FLIGHT_FOR = timedelta(milliseconds=50)
    return pattern


@pytest.fixture
def mailbox(pattern):
    from aiosmtpd.smtp import SMTP

    mailbox, loop = Mailbox(), asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(lambda: SMTP(mailbox, hostname="localhost"), "127.0.0.1", 0))
    mailbox.port = server.sockets[0].getsockname()[1]
    stop = asyncio.Event()

    def serve():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(stop.wait())
            server.close()

    thread = threading.Thread(target=serve)
    thread.start()
    yield mailbox
    loop.call_soon_threadsafe(stop.set)
    thread.join()


@pytest.fixture
def run(pattern, mailbox, ledger, checkpointer, thread_config):
    graph = pattern.build(mailbox.connect, ledger, checkpointer)
    return lambda input: graph.invoke(input, thread_config)


def asked(result):
    (question,) = result["__interrupt__"]
    return question.value


def reply(result, verdict):
    return Command(resume=answer(asked(result), verdict))


def test_no_fault_repeats_an_email_though_some_stop_in_doubt(pattern, mailbox):
    report = crash_test(
        lambda folder, checkpointer: pattern.build(mailbox.connect, ledger_in(folder), checkpointer),
        NOTICE,
        observe=lambda folder: mailbox.received(),
        reset=lambda: mailbox.messages.clear(),
        answers=[True],
    )
    report.assert_ok()
    assert {case.outcome for case in report.cases} == {"safe", "stopped in doubt"}
    assert mailbox.received() == [("team@example.com", "Maintenance")]


@pytest.mark.parametrize("to", ["team@example.org", "team@example.org, team@example.com", "team"])
def test_the_gate_refuses_any_recipient_but_one_colleague(run, mailbox, to):
    with pytest.raises(GateRefused, match="is not one address"):
        run({**NOTICE, "to": to})
    assert mailbox.received() == []


def test_an_email_waits_for_approval_of_its_request(run, mailbox):
    paused = run(NOTICE)
    assert asked(paused)["request"] == {field: NOTICE[field] for field in ("to", "subject", "body")}
    assert mailbox.received() == []
    assert run(reply(paused, True))["sent"]
    assert mailbox.received() == [("team@example.com", "Maintenance")]


def test_an_email_that_a_person_turns_down_is_not_sent(run, mailbox):
    with pytest.raises(GateRefused):
        run(reply(run(NOTICE), False))
    assert mailbox.received() == []


def test_a_person_who_finds_the_email_settles_the_doubt_with_no_second_one(run, mailbox):
    mailbox.fault = "drop reply"
    doubt = run(reply(run(NOTICE), True))
    assert asked(doubt)["kind"] == "doubt"
    assert asked(doubt)["key"] in mailbox.messages[0]["Message-ID"]
    assert run(reply(doubt, Applied()))["sent"]
    assert len(mailbox.messages) == 1


def test_a_person_who_finds_no_email_has_it_approved_and_sent_again(run, mailbox):
    mailbox.fault = "drop request"
    doubt = run(reply(run(NOTICE), True))
    assert asked(doubt)["kind"] == "doubt"
    gate = run(reply(doubt, NotApplied()))
    assert (asked(gate)["kind"], mailbox.messages) == ("gate", [])
    assert run(reply(gate, True))["sent"]
    assert len(mailbox.messages) == 1


def test_a_refusal_by_the_server_leaves_no_doubt(run, mailbox):
    mailbox.fault = "refuse"
    with pytest.raises(smtplib.SMTPDataError):
        run(reply(run(NOTICE), True))
    gate = run(NOTICE)
    assert asked(gate)["kind"] == "gate"
    assert run(reply(gate, True))["sent"]
    assert len(mailbox.messages) == 1
