"""A thread pauses on one version's question, and the other version takes the answer, with that question's token."""


def test_a_doubt_is_answered_as_applied(first, second, final_journal):
    assert first.deliver("asks", after={"+a": "disconnect"}) == "ConnectionError"
    question = first.resume("asks")["question"]
    assert second.reply("asks", question, {"receipts": ["by hand"]}).get("receipts") == ["by hand"]
    assert final_journal() == "+a"


def test_a_doubt_is_answered_as_not_applied_in_plain_json(first, second, final_journal):
    assert first.deliver("asks", before={"+a": "disconnect"}) == "ConnectionError"
    token = first.resume("asks")["question"]["question"]
    assert second.resume("asks", {"question": token, "applied": False}).get("receipts") == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_gate_is_approved(first, second, far, final_journal):
    question = first.deliver("gated")["question"]
    assert far.effects == []
    assert second.reply("gated", question, True).get("receipts") == ["rcpt-1"]
    assert final_journal() == "+a"


def test_a_gate_is_refused_in_plain_json(first, second, far):
    token = first.deliver("gated")["question"]["question"]
    assert second.resume("gated", {"question": token, "approve": False}) == "GateRefused"
    assert far.effects == []
