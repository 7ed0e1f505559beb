"""Sizes and times, as people spell them."""

import re
from typing import Annotated

from msgspec import Meta

from policy.tables import OR_TEXT, After, Before

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# Well inside what JSON, the kernel and a clock can hold.
_LARGEST = 1 << 50
_LONGEST = 100 * 365 * 86400
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"\s*(\d{1,16}(?:\.\d{1,9})?)\s*"


def parse_size(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(rf"{_NUMBER}(?:([kmgt])(?:i?b)?|b)?", value.strip().lower()[:100])
    if not match:
        raise ValueError("expected a size such as 4KiB or 1GiB")
    return round(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def parse_duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    part, text = rf"{_NUMBER}(ms|[smhd])(?:(?<=s)ec|(?<=m)in)?", value.strip().lower()
    if not re.fullmatch(f"(?:{part}){{1,5}}", text[:100]):
        raise ValueError("expected a time such as 90s or 1h30m")
    return round(sum(float(count) * _SECONDS[unit] for count, unit in re.findall(part, text)), 6)


def between(least: float, most: float) -> After:
    def check(number: float) -> float:
        if not least <= number <= most:
            raise ValueError(f"expected from {least} to {most}")
        return number

    return After(check)


Count = Annotated[int, between(0, _LARGEST)]
Size = Annotated[int, Before(parse_size), between(1, _LARGEST), OR_TEXT, Meta(examples=["4KiB"])]
Seconds = Annotated[
    float, Before(parse_duration), between(0.001, _LONGEST), OR_TEXT, Meta(examples=["1h30m"])
]
