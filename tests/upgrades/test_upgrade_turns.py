"""A conversation with a `PER_TURN` tool moves from a release to today's code."""


def test_a_call_in_doubt_stays_the_same_effect_in_later_turns(released, upgraded, far, final_journal):
    assert released.ask_to_pay("turn-1", "call-1", after={"+pay": "disconnect"}) == "ConnectionError"
    assert upgraded.ask_to_pay("turn-2", "call-2") == "EffectInDoubt"
    assert upgraded.say_applied(far.keys[0], "by hand") == "done"
    assert "by hand" in upgraded.ask_to_pay("turn-3", "call-3")
    assert final_journal() == "+pay"


def test_a_turn_that_was_given_an_earlier_turns_call_keeps_it(released, upgraded, far, final_journal):
    assert released.ask_to_pay("turn-1", "call-1", after={"+pay": "disconnect"}) == "ConnectionError"
    assert released.say_applied(far.keys[0], "by hand") == "done"
    assert "by hand" in released.ask_to_pay("turn-2", "call-2")
    assert upgraded.ask_to_pay("turn-3", "call-3") == "rcpt-2"
    assert "by hand" in upgraded.ask_to_pay("turn-2", "call-4", saved=False)  # that message, delivered again
    assert final_journal() == "+pay +pay"


def test_an_answered_call_is_replayed_in_its_own_turn(released, upgraded, final_journal):
    assert released.ask_to_pay("turn-1", "call-1") == "rcpt-1"
    assert "rcpt-1" in upgraded.ask_to_pay("turn-1", "call-2")
    assert final_journal() == "+pay"


def test_an_answered_call_is_a_new_effect_in_the_next_turn(released, upgraded, final_journal):
    assert released.ask_to_pay("turn-1", "call-1") == "rcpt-1"
    assert upgraded.ask_to_pay("turn-2", "call-2") == "rcpt-2"
    assert final_journal() == "+pay +pay"
