"""Each fuzzing target, on the same damaged copies of its seeds every time."""

import re
from random import Random

import pytest

from fuzz.targets import TARGETS, WORDS

ROUNDS = 400
# A word or a number, or any other byte.
_TOKEN = re.compile(rb"\w+|\W")


def damaged(seeds, random):
    tokens, spare = (_TOKEN.findall(random.choice(seeds)) for _ in range(2))
    for _ in range(random.choice((1, 1, 2, 4))):
        start = random.randrange(len(tokens) + 1)
        new = random.choice((random.choice(WORDS), random.choice(spare), random.randbytes(1), b""))
        tokens[start : start + random.choice((0, 1, 1, 3))] = [new]
    return b"".join(tokens)


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_soundly_or_refused(name):
    check, seeds = TARGETS[name]
    assert all(map(check, seeds))
    random = Random(name)
    assert {check(damaged(seeds, random)) for _ in range(ROUNDS)} == {True, False}
