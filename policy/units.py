"""Sizes and times, as people spell them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_size(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?\s*", value.lower())
    if not match:
        raise ValueError("expected a size such as 4KiB or 1GiB")
    return round(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def parse_duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    part = r"\s*(\d+(?:\.\d+)?)\s*(ms|[smhd])\s*"
    if not re.fullmatch(f"(?:{part})+", value.lower()):
        raise ValueError("expected a time such as 90s or 1h30m")
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(part, value.lower()))


Size = Annotated[int, BeforeValidator(parse_size), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0)]
