"""An email over SMTP, behind a gate, with a person to settle a doubt.

Needs a function that connects to your SMTP server, a ledger and a checkpointer, all passed to `build`.

Use it when the far end has no keys, no look-up and no undo. The gate checks the recipients, then asks for approval.
If the server's answer is lost or unclear, the guard asks whether the email went out: search the server's log for the
question's `key`, which is in the Message-ID. Resume either question with `Command(resume=answer(question, verdict))`.

Limits: this is at most once. A lost outcome holds the run until a person answers, and a wrong answer loses or repeats
the email. A server may take ten minutes to accept a message, so after a timeout wait that long before you look.
"Sent" means that the server accepted it for at least one recipient, not that it arrived. The others are in `refused`,
and need a notice with a new id. A person who answers a doubt supplies them too: `Applied({"refused": {...}})`.
"""

import re
import smtplib
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from email.message import EmailMessage
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, RetryPolicy

from guardednodes import Flag, Irreversible, Ledger, current_key, guarded_node

DOMAIN = "example.com"
IN_FLIGHT_FOR = timedelta(seconds=30)
# This retry sends nothing. It finds the doubt, and so turns a lost or unclear answer into the question.
RETRY = RetryPolicy(retry_on=smtplib.SMTPException)
# smtplib raises these before it has sent any of the message's text.
BEFORE_THE_TEXT = (
    smtplib.SMTPHeloError,
    smtplib.SMTPNotSupportedError,
    smtplib.SMTPSenderRefused,
    smtplib.SMTPRecipientsRefused,
)


class Notice(TypedDict):
    notice_id: str
    to: list[str]
    subject: str
    body: str
    refused: dict[str, int]  # the server's reply code, by recipient
    sent: Flag


class NotSent(Exception):
    """It is certain that nobody got the email."""


def only_colleagues(state: Notice) -> bool | str:
    if state["to"] and all(re.fullmatch(rf"[\w.+'-]+@{re.escape(DOMAIN)}", address) for address in state["to"]):
        return True
    return f"{state['to']!r} is not a list of addresses at {DOMAIN}"


def compose(state: Notice) -> EmailMessage:
    if "\n" in state["subject"] or "\r" in state["subject"]:  # EmailMessage can let a final one through
        raise ValueError("the subject has a line break")
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = f"notices@{DOMAIN}", ", ".join(state["to"]), state["subject"]
    message["Message-ID"] = f"<{current_key()}@{DOMAIN}>"  # for people to search for: it stops no repeat
    message.set_content(state["body"])
    return message


def proves_not_sent(error: smtplib.SMTPException) -> bool:
    """A timeout or a dropped connection may come after the server took the message."""
    if isinstance(error, smtplib.SMTPDataError):  # raised for any reply but 250, even a 251 or one that was cut off
        return 400 <= error.smtp_code < 600
    return isinstance(error, BEFORE_THE_TEXT)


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
        not_applied=NotSent,
        in_flight_for=IN_FLIGHT_FOR,
        on_doubt="interrupt",
        recovery=Irreversible(check=only_colleagues, confirm=True),
    )
    def send(state: Notice) -> dict[str, dict[str, int]]:
        try:
            message, server = compose(state), connect()
        except Exception as error:
            raise NotSent(f"{type(error).__name__}: {error}") from error
        try:
            refused = server.send_message(message)
        except smtplib.SMTPException as error:
            if proves_not_sent(error):
                raise NotSent(f"{type(error).__name__}: {error}") from error
            raise
        finally:  # not `with server`, where a bad reply to QUIT would hide the outcome
            with suppress(OSError):
                server.quit()
            server.close()
        return {"refused": {address: code for address, (code, _) in refused.items()}}

    builder = StateGraph(Notice)
    builder.add_node(send, retry_policy=RETRY)
    builder.add_edge(START, "send")
    return builder.compile(checkpointer)
