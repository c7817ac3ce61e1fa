"""A thread pauses on a release's question, and today's code takes the answer, with that question's token."""


def test_a_doubt_is_answered_as_applied(released, upgraded, final_journal):
    assert released.deliver("asks", after={"+a": "disconnect"}) == "ConnectionError"
    question = released.resume("asks")["question"]
    assert upgraded.reply("asks", question, {"receipts": ["by hand"]}).get("receipts") == ["by hand"]
    assert final_journal() == "+a"


def test_a_doubt_is_answered_as_not_applied_in_plain_json(released, upgraded, final_journal):
    assert released.deliver("asks", before={"+a": "disconnect"}) == "ConnectionError"
    token = released.resume("asks")["question"]["question"]
    assert upgraded.resume("asks", {"question": token, "applied": False}).get("receipts") == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_gate_is_approved(released, upgraded, far, final_journal):
    question = released.deliver("gated")["question"]
    assert far.effects == []
    assert upgraded.reply("gated", question, True).get("receipts") == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_gate_is_refused_in_plain_json(released, upgraded, far):
    token = released.deliver("gated")["question"]["question"]
    assert upgraded.resume("gated", {"question": token, "approve": False}) == "GateRefused"
    assert far.effects == []
