"""Fit a command's output into a few kilobytes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from policy.results import short_id
from policy.terminal_text import clip, decode, without_escapes
from policy.text import visible


@dataclass(frozen=True)
class Source:
    """Stored bytes. `read(start, end)` yields them in pieces."""

    id: str
    size: int
    lines: int
    read: Callable[[int, int], Iterable[bytes]]


@dataclass(frozen=True)
class Preview:
    text: str
    truncated: bool


def previews(sources: Sequence[Source], budget: int, *, failed: bool) -> list[Preview]:
    """A preview of each stream, within `budget` bytes together."""
    share = budget // max(1, sum(source.size > 0 for source in sources))
    return [_preview(source, share) for source in sources]


def _preview(source: Source, budget: int) -> Preview:
    def text(start: int, end: int) -> str:
        return visible(without_escapes(decode(b"".join(source.read(start, end)))), keep="\n\t")

    if source.size <= budget and len((whole := text(0, source.size)).encode()) <= budget:
        return Preview(whole, truncated=False)
    part = max(0, budget // 2 - 100)
    gap = f"\n[cut: govern output show {short_id(source.id)}]\n"
    tail = text(max(0, source.size - part), source.size)
    return Preview(clip(clip(text(0, part), part) + gap + tail, budget), truncated=True)
