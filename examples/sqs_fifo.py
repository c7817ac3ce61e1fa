"""A message to an Amazon SQS FIFO queue, which remembers a key for five minutes.

Needs boto3. Pass `build` an SQS client, the URL of a FIFO queue, and a ledger.

Use it when the far end ignores a repeated key, but forgets it soon. Inside the window the guard settles a doubt by
sending again. Once the outcome is recorded, the ledger stops repeats however late they come.

Limit: a doubt that is older than the window, less `in_flight_for`, raises `EffectInDoubt`. A queue has no look-up, so
someone must ask the consumer, and call `ledger.resolve`. This guards the sending only: a consumer that fails to delete
a message in time receives it again, and needs a guard of its own. The queue must be a FIFO one, since a standard
queue does not deduplicate.
"""

import json
from datetime import timedelta
from typing import TYPE_CHECKING, TypedDict

from botocore.config import Config
from botocore.exceptions import ClientError, ParamValidationError
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from guardednodes import Flag, Ledger, current_key, guarded_node

if TYPE_CHECKING:
    from types_boto3_sqs import SQSClient

# For boto3.client("sqs", config=CONFIG). With boto3's own timeouts and retries, a send could outlast the window.
CONFIG = Config(connect_timeout=5, read_timeout=10, retries={"total_max_attempts": 1})


class Shipment(TypedDict):
    order_id: str
    warehouse: str
    message_id: str
    queued: Flag


def refused(error: Exception) -> bool:
    """A 5xx or a timeout is no refusal. Nor is the answer to boto3's own retry, whose first try may have landed."""
    if isinstance(error, ClientError):
        reply = error.response["ResponseMetadata"]
        return reply["HTTPStatusCode"] in (400, 403) and not reply["RetryAttempts"]
    return isinstance(error, ParamValidationError)


def build(
    sqs: "SQSClient", queue_url: str, ledger: Ledger, checkpointer: Checkpointer = None
) -> CompiledStateGraph[Shipment]:
    @guarded_node(
        flag="queued",
        name="shipping.enqueue",
        key="order_id",
        request="warehouse",  # SQS would drop a changed message without a word; this makes it a KeyConflict
        ledger=ledger,
        dedupes_for=timedelta(minutes=5),
        in_flight_for=timedelta(seconds=30),
        not_applied=refused,
    )
    def enqueue(state: Shipment) -> dict[str, str]:
        sent = sqs.send_message(
            QueueUrl=queue_url,
            MessageBody=json.dumps({"order_id": state["order_id"], "warehouse": state["warehouse"]}),
            MessageGroupId=state["warehouse"],
            MessageDeduplicationId=current_key(),
        )
        return {"message_id": sent["MessageId"]}

    builder = StateGraph(Shipment)
    builder.add_node(enqueue)
    builder.add_edge(START, "enqueue")
    return builder.compile(checkpointer)
