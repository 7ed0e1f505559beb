"""A run's denials, grouped so that each cause is told once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Denial:
    code: str
    message: str
    hint: str
    count: int


def group_denials(recorded: Iterable[tuple[Mapping[str, Any], int]]) -> list[Denial]:
    """Group the data and counts of denial entries: the most frequent first, then the earliest."""
    groups: dict[tuple[str, str], Denial] = {}
    for data, count in recorded:
        code, message, hint = (str(data.get(name) or "") for name in ("code", "message", "hint"))
        if data.get("varied"):
            message, hint = "a flood of others, too many to record one by one", ""
        known = groups.get((code, message), Denial(code, message, hint, 0))
        groups[code, message] = replace(known, count=known.count + count)
    return sorted(groups.values(), key=lambda denial: -denial.count)
