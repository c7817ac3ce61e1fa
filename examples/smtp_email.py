"""An email over SMTP, behind a gate, with a person to settle a doubt.

Use it when the far end has no keys, no look-up and no undo. The gate checks the recipient, then asks for approval.
If the connection drops, the guard asks whether the email went out: search the server's log for the question's `key`,
which is in the Message-ID. Resume either question with `Command(resume=answer(question, verdict))`.

Limit: this is at most once. A lost outcome holds the run until a person answers, and a wrong answer loses or repeats
the email. "Sent" means that the server accepted it, not that it arrived. Keep to one recipient for each key, since a
server can accept some of a message's recipients and refuse the others.
"""

import smtplib
from collections.abc import Callable
from datetime import timedelta
from email.message import EmailMessage
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, RetryPolicy

from guardednodes import Flag, Irreversible, Ledger, current_key, guarded_node

DOMAIN = "example.com"
IN_FLIGHT_FOR = timedelta(seconds=30)
# Only a plain "no" belongs here. A timeout or a dropped connection may come after the server took the message.
REFUSALS = (ConnectionRefusedError, smtplib.SMTPSenderRefused, smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError)


class Notice(TypedDict):
    notice_id: str
    to: str
    subject: str
    body: str
    sent: Flag


def one_colleague(state: Notice) -> bool | str:
    return state["to"].partition("@")[2] == DOMAIN or f"{state['to']} is not one address at {DOMAIN}"


def build(
    connect: Callable[[], smtplib.SMTP], ledger: Ledger, checkpointer: Checkpointer
) -> CompiledStateGraph[Notice]:
    """`connect` opens a connection that has a timeout, and logs in if the server needs that."""

    @guarded_node(
        flag="sent",
        name="notices.send",
        key="notice_id",
        request=("to", "subject", "body"),
        ledger=ledger,
        not_applied=REFUSALS,
        in_flight_for=IN_FLIGHT_FOR,
        on_doubt="interrupt",
        recovery=Irreversible(check=one_colleague, confirm=True),
    )
    def send(state: Notice) -> None:
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = f"notices@{DOMAIN}", state["to"], state["subject"]
        message["Message-ID"] = f"<{current_key()}@{DOMAIN}>"  # for people to search for: it stops no repeat
        message.set_content(state["body"])
        with connect() as server:
            server.send_message(message)

    builder = StateGraph(Notice)
    # This retry sends nothing. It finds the doubt, and so turns a dropped connection into the question.
    builder.add_node(send, retry_policy=RetryPolicy(retry_on=smtplib.SMTPServerDisconnected))
    builder.add_edge(START, "send")
    return builder.compile(checkpointer)
