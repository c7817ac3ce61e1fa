"""Keys and fingerprints are stored data. The values pinned here never change."""

import collections
import dataclasses
import enum
import hashlib
import json
import os
import random
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pydantic
import pytest
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from guardednodes import PER_THREAD, InvalidKey, fingerprint, idempotency_key


def by_the_recipe(name, parts, generation):
    text = json.dumps(["guardednodes/1", name, str(generation), *parts], separators=(",", ":"), ensure_ascii=False)
    return str(uuid.UUID(bytes=hashlib.sha256(text.encode()).digest()[:16], version=4))


GOLDEN = [
    ("shop.charge", ["A-1"], 0, "c685595d-9ce0-4814-9be4-8a1ba0587a56"),
    ("shop.charge", ["A-1"], 1, "0897f244-630f-4854-9030-84e5dc71685a"),
    ("shop.charge", ["42", "café"], 0, "d4566f9c-2705-49a9-b501-f7f59c3bce51"),
    ("mail", ['a"b\\c\n', "😀"], 10, "a66ac914-72c4-4570-9f8c-5778bf13264c"),
    ("x", [], 0, "3dc75725-0948-4c39-89d1-3626f42d63a8"),
]


@pytest.mark.parametrize(("name", "parts", "generation", "key"), GOLDEN)
def test_golden_keys(name, parts, generation, key):
    assert idempotency_key(name, *parts, generation=generation) == key


def test_any_text_follows_the_recipe():
    rng = random.Random(1)
    for _ in range(500):
        parts = ["x" + "".join(rng.choices('a"\\/,\n\t\0\x1f\x7f\u2028é😀 ', k=4)) for _ in range(rng.randrange(4))]
        generation = rng.randrange(12)
        assert idempotency_key("n", *parts, generation=generation) == by_the_recipe("n", parts, generation)


class Colour(enum.Enum):
    RED = "red"


class Size(enum.IntEnum):
    BIG = 3


@pytest.mark.parametrize(
    ("part", "text"),
    [
        (42, "42"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Colour.RED, "red"),
        (Size.BIG, "3"),
        (date(2026, 1, 2), "2026-01-02"),
        ("e\u0301", "\u00e9"),
        ("x" * 4096, "x" * 4096),
    ],
)
def test_a_part_is_the_same_as_its_text(part, text):
    assert idempotency_key("n", part) == by_the_recipe("n", [text], 0)


@pytest.mark.parametrize(
    "part", [None, "", " \n", 1.0, True, [], ("a",), {}, b"a", "x" * 4097, "\ud800", PER_THREAD], ids=ascii
)
def test_an_unreliable_part_is_refused(part):
    with pytest.raises(InvalidKey, match="key part 2"):
        idempotency_key("n", "fine", part)


@pytest.mark.parametrize(("name", "generation"), [("", 0), (None, 0), ("n", -1), ("n", True), ("n", "1")])
def test_a_wrong_name_or_generation_is_refused(name, generation):
    with pytest.raises(InvalidKey):
        idempotency_key(name, "a", generation=generation)


@dataclasses.dataclass
class Line:
    sku: str
    sizes: tuple


class Basket(pydantic.BaseModel):
    tags: set[str]
    total: Decimal


Pair = collections.namedtuple("Pair", "left right")
NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
SPELT = [
    ({"b": 1.0, "a": [1e21, "é", None]}, '{"a":[1e+21,"é",null],"b":1}'),
    (Line("x", (1, 2)), '{"sizes":[1,2],"sku":"x"}'),
    (Basket(tags={"b", "a"}, total="1.50"), '{"tags":{"$set":["a","b"]},"total":{"$decimal":"1.5"}}'),
    ([b"\x00\xff", Colour.RED, Size.BIG, 2**60], '[{"$bytes":"00ff"},"red",3,{"$int":"0x1000000000000000"}]'),
    (
        [NOON, NOON.date(), uuid.UUID(int=1)],
        '["2026-01-02T12:00:00+00:00","2026-01-02","00000000-0000-0000-0000-000000000001"]',
    ),
    ({2: "b", 1: Pair(1, 2)}, '{"$map":[[1,{"left":1,"right":2}],[2,"b"]]}'),
    (timedelta(hours=25), '{"$timedelta":[1,3600,0]}'),
]


@pytest.mark.parametrize(("value", "text"), SPELT)
def test_golden_fingerprints(value, text):
    assert fingerprint(value) == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("allowed", [True, None])
@pytest.mark.parametrize("value", [value for value, _ in SPELT])
def test_a_fingerprint_survives_a_checkpoint(value, allowed):
    serde = JsonPlusSerializer(allowed_msgpack_modules=allowed)
    assert fingerprint(serde.loads_typed(serde.dumps_typed(value))) == fingerprint(value)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Decimal("1.50"), Decimal("15E-1")),
        (Decimal("100"), Decimal("1E+2")),
        (Decimal("-0.0"), Decimal(0)),
        (0.0, -0.0),
        (NOON, NOON.astimezone(timezone(timedelta(hours=5)))),
    ],
)
def test_equal_values_have_one_fingerprint(one, other):
    assert fingerprint(one) == fingerprint(other)


def test_different_values_have_different_fingerprints():
    near = [Decimal("1." + "0" * 40 + digit) for digit in "12"]
    values = [1, "1", True, None, [1], {1}, b"1", "31", {1: 1}, {"1": 1}, 2**53, 2**53 + 1, *near]
    assert len({fingerprint(value) for value in values}) == len(values)


def test_a_fingerprint_is_the_same_in_another_process():
    code = "from guardednodes import fingerprint; print(fingerprint(set('abcdefgh')))"
    run = subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": "7"}, capture_output=True, text=True
    )
    assert run.stdout.strip() == fingerprint(set("abcdefgh"))


def nested(levels, copies=1):
    value = "x" * 1000
    for _ in range(levels):
        value = [value] * copies
    return value


@pytest.mark.parametrize(
    "make",
    [lambda: nested(101), lambda: nested(60, 2), lambda: "x" * 2**24, lambda: float("nan"), object, lambda: "\ud800"],
)
def test_a_value_with_no_sound_fingerprint_is_refused(make):
    assert len(fingerprint(nested(100))) == 64
    with pytest.raises(InvalidKey):
        fingerprint(make())
