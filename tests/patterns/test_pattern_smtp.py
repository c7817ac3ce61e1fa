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

NOTICE = {"notice_id": "N-1", "to": ["team@example.com"], "subject": "Maintenance", "body": "Tonight at ten."}


class Mailbox:
    """An aiosmtpd handler. It knows every recipient but nobody@.

    `fault` is for the next message: "drop request", "drop reply", a reply to give, or as bytes, all that gets through
    of one. The message is kept, unless the request is dropped or the reply is a whole 4xx or 5xx.
    """

    def __init__(self):
        self.messages, self.recipients, self.fault, self.port = [], [], None, None
        self.password, self.goodbye = None, "221 Bye"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        return self.goodbye

    async def handle_DATA(self, server, session, envelope):
        fault, self.fault = self.fault, None
        if isinstance(fault, str) and fault.startswith(("4", "5")):
            return fault
        if fault != "drop request":
            self.messages.append(email.message_from_bytes(envelope.content))
            self.recipients += envelope.rcpt_tos
        if isinstance(fault, bytes):
            server.transport.write(fault)
        elif fault not in ("drop request", "drop reply"):
            return fault or "250 OK"
        server.transport.abort()
        return "250 OK"

    def connect(self):
        client = smtplib.SMTP("127.0.0.1", self.port, local_hostname="localhost", timeout=60)
        if self.password:
            try:
                client.login("notices", self.password)
            except smtplib.SMTPException:
                client.close()
                raise
        return client

    def received(self):
        return [(message["To"], message["Subject"]) for message in self.messages]


@pytest.fixture(scope="module")
def pattern():
    pattern = example("smtp_email", "aiosmtpd")
    pattern.IN_FLIGHT_FOR = timedelta(milliseconds=50)
    pattern.RETRY = pattern.RETRY._replace(initial_interval=0, jitter=False)
    return pattern


@pytest.fixture
def mailbox(pattern):
    from aiosmtpd.smtp import SMTP

    mailbox, loop = Mailbox(), asyncio.new_event_loop()
    options = {"hostname": "localhost", "auth_require_tls": False}  # it offers a login, and turns every one down
    server = loop.run_until_complete(loop.create_server(lambda: SMTP(mailbox, **options), "127.0.0.1", 0))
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


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "to", [["team@example.com", "team@example.org"], ["root, team@example.com"], ["team"], [], "team@example.com"]
)
def test_the_gate_refuses_any_recipient_but_colleagues(run, mailbox, to):
    with pytest.raises(GateRefused, match="is not a list of addresses"):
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


@pytest.mark.parametrize("fault", ["drop reply", "251 Will forward", "Queued", b"2", b"25", b"45", b"250-OK\r\n"])
def test_a_person_who_finds_the_email_settles_the_doubt_with_no_second_one(run, mailbox, fault):
    mailbox.fault = fault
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


@pytest.mark.parametrize(
    ("setup", "change", "why"),
    [
        ({"fault": "451 Try again later"}, {}, "451"),
        ({"fault": "554 Spam", "goodbye": "421 Closing"}, {}, "554"),
        ({"password": "wrong"}, {}, "535"),
        ({}, {"subject": "Maintenance\ntonight"}, "line"),
        ({}, {"subject": "Maintenance\n"}, "line"),
        ({}, {"to": ["nobody@example.com"]}, "550"),
    ],
    ids=["4xx", "5xx", "bad login", "newline in the subject", "newline after the subject", "no recipient left"],
)
def test_an_email_that_was_surely_not_sent_leaves_no_doubt(pattern, run, mailbox, ledger, setup, change, why):
    vars(mailbox).update(setup)
    with pytest.raises(pattern.NotSent, match=why):
        run(reply(run({**NOTICE, **change}), True))
    assert ([entry.status for entry in ledger.entries()], mailbox.messages) == (["failed"], [])
    mailbox.password = None
    gate = run(NOTICE)
    assert asked(gate)["kind"] == "gate"
    assert run(reply(gate, True))["sent"]
    assert len(mailbox.messages) == 1


def test_a_recipient_that_is_refused_is_reported_and_the_other_gets_one_email(run, mailbox):
    notice = {**NOTICE, "to": ["nobody@example.com", "team@example.com"]}
    first, again = run(reply(run(notice), True)), run(notice)
    assert first["sent"]
    assert first["refused"] == again["refused"] == {"nobody@example.com": 550}
    assert mailbox.recipients == ["team@example.com"]


def test_a_person_who_settles_a_doubt_reports_the_recipient_that_was_refused(run, mailbox):
    mailbox.fault, refused = "drop reply", {"nobody@example.com": 550}
    doubt = run(reply(run({**NOTICE, "to": ["nobody@example.com", "team@example.com"]}), True))
    assert run(reply(doubt, Applied({"refused": refused})))["refused"] == refused
    assert mailbox.recipients == ["team@example.com"]


def test_a_bad_goodbye_does_not_put_an_accepted_email_in_doubt(run, mailbox):
    mailbox.goodbye = "421 Closing"
    assert run(reply(run(NOTICE), True))["sent"]
    assert len(mailbox.messages) == 1
