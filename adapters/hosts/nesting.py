"""A limit on how deep a host's JSON goes, so that nothing that walks it later runs out of stack."""

MAX_DEPTH = 64


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        ]
        if not holders:
            return False
        level = [item for holder in holders for item in holder]
    return True
