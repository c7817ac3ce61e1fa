import os
import uuid

import pytest
from patterns.harness import advance_clock, assert_all_safe, example, ledger_in, lose_next_reply, python_peer

from guardednodes import EffectInDoubt, KeyConflict
from guardednodes.testing import crash_test

SHIPMENT = {"order_id": "A-1", "warehouse": "north"}
SERVE = """
import logging
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

logging.disable()
server = make_server("127.0.0.1", 0, DomainDispatcherApplication(create_backend_app), threaded=True)
print(server.server_port, flush=True)
server.serve_forever()
"""


class Queue:
    def __init__(self, session, address, config):
        self.session, self.address, self.config = session, address, config
        self.reset()

    def client(self):
        return self.session.client("sqs", endpoint_url=self.address, config=self.config)

    def reset(self):
        made = self.client().create_queue(QueueName=f"{uuid.uuid4().hex}.fifo", Attributes={"FifoQueue": "true"})
        self.url = made["QueueUrl"]

    def length(self):
        name = "ApproximateNumberOfMessages"  # exact, in moto
        return int(self.client().get_queue_attributes(QueueUrl=self.url, AttributeNames=[name])["Attributes"][name])


@pytest.fixture(scope="module")
def pattern():
    return example("sqs_fifo", "boto3", "moto", "flask")


@pytest.fixture(scope="module")
def address(pattern):
    with pytest.MonkeyPatch.context() as patch:  # keep the shell's own AWS settings out
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        with python_peer(SERVE) as address:
            yield address


@pytest.fixture
def queue(pattern, address):
    import boto3

    session = boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy", region_name="us-east-1")
    return Queue(session, address, pattern.CONFIG)


@pytest.fixture
def sqs(queue):
    """A client that lists, as `sends`, the messages that it puts on the wire."""
    client = queue.client()
    client.sends = []
    client.meta.events.register("before-send.sqs.SendMessage", lambda request, **_: client.sends.append(request))
    return client


@pytest.fixture
def graph(pattern, sqs, queue, ledger):
    return pattern.build(sqs, queue.url, ledger)


@pytest.fixture
def in_doubt(graph, sqs, monkeypatch):
    lose_next_reply(monkeypatch, sqs, "send_message")
    with pytest.raises(ConnectionError):
        graph.invoke(SHIPMENT)


@pytest.mark.slow
def test_no_fault_repeats_or_loses_a_message(pattern, queue):
    report = crash_test(
        lambda folder, checkpointer: pattern.build(queue.client(), queue.url, ledger_in(folder), checkpointer),
        SHIPMENT,
        observe=lambda folder: queue.length(),
        reset=queue.reset,
    )
    assert_all_safe(report)
    assert queue.length() == 1


def test_a_doubt_inside_the_window_is_sent_again_and_dropped_by_the_queue(in_doubt, graph, sqs, queue, monkeypatch):
    advance_clock(monkeypatch, 4 * 60)
    assert graph.invoke(SHIPMENT)["queued"]
    assert (len(sqs.sends), queue.length()) == (2, 1)


@pytest.mark.parametrize("seconds", [4 * 60 + 31, 6 * 60], ids=["could land too late", "after the window"])
def test_an_older_doubt_is_not_sent_again(in_doubt, graph, sqs, queue, monkeypatch, seconds):
    advance_clock(monkeypatch, seconds)
    with pytest.raises(EffectInDoubt):
        graph.invoke(SHIPMENT)
    assert (len(sqs.sends), queue.length()) == (1, 1)


def test_the_ledger_stops_a_repeat_after_the_queue_has_forgotten_the_key(graph, sqs, queue, monkeypatch):
    first = graph.invoke(SHIPMENT)
    (message,) = sqs.receive_message(QueueUrl=queue.url)["Messages"]
    sqs.delete_message(QueueUrl=queue.url, ReceiptHandle=message["ReceiptHandle"])  # moto forgets the key here
    advance_clock(monkeypatch, 3600)
    assert graph.invoke(SHIPMENT)["message_id"] == first["message_id"] == message["MessageId"]
    assert queue.length() == 0


def test_a_changed_message_is_refused_rather_than_dropped_in_silence(graph, queue):
    graph.invoke(SHIPMENT)
    with pytest.raises(KeyConflict, match="warehouse"):
        graph.invoke({**SHIPMENT, "warehouse": "south"})
    assert queue.length() == 1


@pytest.mark.parametrize("warehouse", ["", None], ids=["by the queue", "by the client"])
def test_a_message_that_is_refused_can_be_corrected(graph, queue, warehouse):
    with pytest.raises(Exception, match="MessageGroupId"):
        graph.invoke({**SHIPMENT, "warehouse": warehouse})
    assert graph.invoke(SHIPMENT)["queued"]
    assert queue.length() == 1


@pytest.mark.parametrize(("status", "retries"), [(500, 0), (400, 1)], ids=["a 500", "a refusal of boto3's own retry"])
def test_an_error_that_proves_nothing_keeps_the_key(graph, sqs, queue, monkeypatch, status, retries):
    reply = {"ResponseMetadata": {"HTTPStatusCode": status, "RetryAttempts": retries}}
    lose_next_reply(monkeypatch, sqs, "send_message", lambda _: sqs.exceptions.ClientError(reply, "SendMessage"))
    with pytest.raises(sqs.exceptions.ClientError):
        graph.invoke(SHIPMENT)
    assert graph.invoke(SHIPMENT)["queued"]
    assert (len(sqs.sends), queue.length()) == (2, 1)
