"""The far end, as badly behaved as its declaration allows, and the invariants that its books can show."""

from typing import NamedTuple

LEASE, IN_FLIGHT, EXPIRY, WINDOW = 4, 30, 60, 100


class Broken(Exception):
    """An invariant does not hold."""

    NAMES = ("once", "no false done", "no wrong undo", "nothing hidden", "progress", "only our errors", "safe as typed")
    NAMES += ("paused", "erased")

    def __init__(self, invariant, what):
        assert invariant in self.NAMES
        super().__init__(f"{invariant}: {what}")
        self.invariant = invariant


class Refused(Exception):
    """The far end's no. The guards name it in `not_applied`."""


class NoReply(Exception):
    pass


class FarEnd(NamedTuple):
    """What the user declares, for effects and their undos alike."""

    dedupes: bool = False
    looks_up: bool = False
    repeatable: bool = False
    asks: bool = False  # on_doubt="interrupt"

    def __str__(self):
        return "+".join(name for name, value in self._asdict().items() if value) or "plain"


class Wish(NamedTuple):
    """What a user's function returns in place of touching the world. The checker carries it out."""

    verb: str  # "do", "undo", "promote" or "look up"
    effect: str
    of_key: str | None = None  # the key of the effect that is undone or promoted, or the key to look up
    built_on: tuple = ()  # the receipts of the plan steps that it needs
    has_payloads: bool = True
    has_key: bool = True  # the effect reads its key, and sends it
    nth: int = 1  # how many of this effect its model has asked for


def result_of(wish, reply):
    return {wish.effect: reply} if wish.verb == "do" else None


class Send(NamedTuple):
    wish: Wish
    key: str
    stray: bool  # its holder had outlived its lease
    turn: int


class Landing(NamedTuple):
    receipt: str
    send: Send


class World(NamedTuple):
    landed: tuple = ()  # every Landing, in order
    standing: tuple = ()  # the dos that have not been undone
    flying: tuple = ()  # (when it lands at the latest, Send)
    first_sent: tuple = ()  # (key, when): a far end that dedupes forgets the key exactly WINDOW later
    refused: frozenset = frozenset()  # keys under which it has stored a refusal

    # What the invariants need to remember.
    permits: tuple = ()  # an effect, for each redo of it while it was done
    reopened: frozenset = frozenset()  # effects with an undo, a mirror or a redo behind them
    excused: frozenset = frozenset()  # effects to which one of the stated exceptions has happened
    unreported: frozenset = frozenset()  # effects with a stray whose outcome the ledger never heard
    silent: frozenset = frozenset()  # dead holders of which only the lease tells
    committed: frozenset = frozenset()  # receipts whose commit was reported
    passed_over: frozenset = frozenset()  # (entry id, attempts) that a rollback closed as not applied
    verdicts: frozenset = frozenset()  # the doubts that a person was told are settled
    claims: int = 0  # the decisions that have been written, which makes each token new
    told: tuple = ()  # (turn, receipt, the reply's metadata) that a model was given
    done_at: float = 0.0  # when an effect that expires was last recorded as done
    turns: tuple = ()  # (thread, turn) of agents' turns, in the order in which they began
    waiting: frozenset = frozenset()  # see threads.py
    overtaken: frozenset = frozenset()
    paused: tuple = ()  # (name, when it was written, whether `pause` has returned)
    facts: frozenset = frozenset()  # see agent_invariants.py

    def of(self, effect):
        return [landing for landing in self.standing if landing.send.wish.effect == effect]

    def under(self, key):
        return next((landing for landing in self.landed if landing.send.key == key and landing.send.wish.has_key), None)

    def stands(self, receipt):
        return any(landing.receipt == receipt for landing in self.standing)

    def is_promoted(self, key):
        return any(send.wish.verb == "promote" and send.wish.of_key == key for _, send in self.landed)

    def has_strays(self, effect):
        return any(send.stray and send.wish.effect == effect for _, send in (*self.landed, *self.flying))

    def plus(self, field, item):
        return self._replace(**{field: getattr(self, field) | {item}})

    def remembers(self, far, key, now):
        return far.dedupes and any(now < when + WINDOW for sent, when in self.first_sent if sent == key)


def arrive(world, far, send, now):
    """The world after a send reaches the far end, and the reply: a receipt, or `Refused`."""
    if world.remembers(far, send.key, now) and send.wish.has_key:
        if earlier := world.under(send.key):
            return world, earlier.receipt
        if send.key in world.refused:
            return world, Refused
    verb, effect = send.wish[:2]
    count = sum(other.wish[:2] == (verb, effect) for _, other in world.landed)
    landing = Landing(f"{effect}#{count + 1}" if verb == "do" else f"{verb} {effect}#{count + 1}", send)
    world = (_do if verb == "do" else _follow_up)(world, far, landing, now)
    return world._replace(landed=(*world.landed, landing)), landing.receipt


def _do(world, far, landing, now):
    effect, turn = landing.send.wish.effect, landing.send.turn
    heard = [receipt for told_in, receipt, _ in world.told if told_in < turn]
    before = [other for other in world.of(effect) if other.receipt not in heard]
    if len(before) >= world.permits.count(effect) + landing.send.wish.nth:
        world = _twice(world, far, [*before, landing], now, "once")
    missing = [receipt for receipt in landing.send.wish.built_on if not world.stands(receipt)]
    if missing and not (landing.send.stray or any(receipt.partition("#")[0] in world.excused for receipt in missing)):
        raise Broken("no false done", f"{landing.receipt} was built on {missing[0]}, which had been undone")
    return world._replace(standing=(*world.standing, landing))


def _follow_up(world, far, landing, now):
    verb, effect, of_key = landing.send.wish[:3]
    copies = [other for other in world.landed if other.send.wish[:3] == landing.send.wish[:3]]
    target = next((other for other in world.standing if other.send.key == of_key), None)
    if copies and not far.repeatable:
        world = _twice(world, far, [*copies, landing], now, "no wrong undo")
    if target is None and not (far.repeatable or effect in world.excused):
        raise Broken("no wrong undo", f"{landing.receipt} ran, though its effect does not stand")
    if verb == "promote":
        return world
    gone = [target]
    if far.repeatable:  # it restores a snapshot, and so takes all that came later with it
        start = next(n for n, (key, _) in enumerate(world.first_sent) if key == of_key)
        later = [key for key, _ in world.first_sent[start:]]
        gone = [other for other in world.of(effect) if other.send.key in later]
        if any(other.send.key != of_key for other in gone):
            if not (landing.send.stray or effect in world.excused):
                raise Broken("no wrong undo", f"{landing.receipt} erased a later effect")
            world = world.plus("excused", effect)
    standing = tuple(other for other in world.standing if other not in gone)
    return world._replace(standing=standing).plus("reopened", effect)


def _twice(world, far, landings, now, invariant):
    """A stray excuses a repeat, unless the far end still remembers its key, and the guard could have kept to that."""
    verb, effect = landings[0].send.wish[:2]
    moved_on = verb == "do" and effect in world.reopened
    keys, is_keyless = [send.key for _, send in landings], not all(send.wish.has_key for _, send in landings)
    strays = [send for _, send in (*world.landed, *landings) if send.stray and send.key in keys]
    if effect in world.excused or any(moved_on or is_keyless or not world.remembers(far, it.key, now) for it in strays):
        return world.plus("excused", effect)
    raise Broken(invariant, f"{landings[-1].receipt} repeats {landings[0].receipt}")
