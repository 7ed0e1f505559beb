"""Tell the person what became of a session's commits."""

import shlex
from collections.abc import Iterator
from typing import Any

from governor.gitsync import News
from policy.gitrefs import short_name
from policy.gitsync import HEAD, RECOVERY, STASH, Kept, Why

MAX_LINES = 20


def describe(news: News, where: str, *, routine: bool) -> list[str]:
    """`where` is a submodule's path. Without `routine`, what went as expected is left unsaid."""
    lines = [*_surprises(news), *(_routine(news) if routine else ())]
    if len(lines) > MAX_LINES:
        lines[MAX_LINES:] = [f"and {len(lines) - MAX_LINES} more; see `git for-each-ref refs/govern`"]
    return [f"git{f' in {where}' if where else ''}: {line}" for line in lines]


def as_json(news: News, where: str) -> dict[str, Any]:
    return {
        "path": where or ".",
        "head": news.head,
        "updated": [move._asdict() for move in news.moved.values()],
        "kept": [
            {"ref": kept.ref, "commit": kept.oid, "under": kept.under, "reason": kept.why.name.lower()}
            for kept in news.kept.values()
        ],
    }


def _routine(news: News) -> Iterator[str]:
    for move in news.moved.values():
        yield f"{short_name(move.ref)} is now at {short_name(move.new or '')}"
    if news.head:
        yield f"HEAD is now {short_name(news.head)}"


def _surprises(news: News) -> Iterator[str]:
    if news.set_aside:
        yield (
            "the private git directory is made anew: it was damaged, or needed objects that the host has dropped"
            f"\n  the old one is kept at {news.set_aside}"
        )
    if news.unfinished:
        yield "a merge or rebase is unfinished in the sandbox; finish or abort it in the next session"
    if news.apart:
        inside, host = map(short_name, news.apart)
        yield f"the sandbox is on {inside}, but the host stays on {host}"
    # A detached HEAD that the host went along with is no surprise.
    yield from (_kept(kept) for kept in news.kept.values() if kept.ref != HEAD or news.apart)
    for ref in sorted(news.deleted):
        yield f"{short_name(ref)} was deleted in the sandbox, and is left alone on the host"


def _kept(kept: Kept) -> str:
    name, under = short_name(kept.ref), shlex.quote(kept.under)
    if kept.ref == STASH:
        return f"a stash is kept as {kept.under}\n  to use it: git stash apply {under}"
    if kept.ref.startswith(RECOVERY):
        return f"uncommitted work is saved as {kept.under}\n  to get it back: git restore --source {under} ."
    step = {
        Why.REWRITTEN: f"to adopt it, on {name}: git reset {under}",
        Why.DIVERGED: f"to join them, on {name}: git merge {under}",
        Why.HELD: f"to take it, on {name}: git merge {under}",
    }.get(kept.why, f"to look at it: git show {under}")
    return f"{name} is left alone on the host, because {kept.why}\n  the session's is kept as {kept.under}\n  {step}"
