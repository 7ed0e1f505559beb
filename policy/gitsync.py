"""Which of a session's commits move the host's refs, which are kept aside, and what follows the host.

Every decision compares a side with its base: what that side held when it was last accounted for.
"""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from policy.gitrefs import BRANCHES, OURS, REMOTES, TAGS, Report, Snapshot

HEAD = "HEAD"
STASH = "refs/stash"
RECOVERY = "refs/recovery/"


class Why(StrEnum):
    """Why a commit did not move the host's ref of the same name."""

    REWRITTEN = "its history was rewritten"
    DIVERGED = "it also changed on the host"
    HELD = "it is in use in another work tree, or in an unfinished merge or rebase on the host"
    NESTS = "it adds a submodule, whose own configuration git on the host would obey"
    CLASH = "its name clashes with another ref on the host"
    KIND = "only branches and new tags come back"
    DETACHED = "it is on no branch"


class Move(NamedTuple):
    ref: str
    old: str | None
    new: str | None


class Kept(NamedTuple):
    ref: str
    oid: str
    why: Why

    @property
    def under(self) -> str:
        return kept_name(self.ref, self.oid)


class Facts(Struct, frozen=True):
    """What git on the host's side says about the commits in question."""

    types: dict[str, str]
    ancestry: set[str]
    unreferenced: set[str]
    nesting: set[str]
    held: set[str]

    @classmethod
    def parse(cls, report: Report, host: Snapshot) -> "Facts":
        checkouts = Counter(report["checkout"]) - Counter([] if host.busy else [host.head])
        return cls(
            types=dict(line.split(" ", 1) for line in report["type"]),
            ancestry=set(report["ancestor"]),
            unreferenced=set(report["unreferenced"]),
            nesting=set(report["nests"]),
            held={*checkouts, *host.symbolic},
        )

    def leads_to(self, older: str | None, newer: str | None) -> bool:
        return f"{older} {newer}" in self.ancestry


class Change(Struct, frozen=True):
    """What to do to one side, which then looks like `result`. `base` is the host's next base."""

    moves: list[Move]
    kept: list[Kept]
    result: Snapshot
    base: Snapshot


def kept_name(ref: str, oid: str) -> str:
    return f"{OURS}{ref.removeprefix('refs/')}/{oid[:12]}"


def own_refs(private: Snapshot) -> dict[str, str]:
    """A session's idea of a remote, or of what govern kept, never comes back."""
    return {ref: oid for ref, oid in private.refs.items() if not ref.startswith((REMOTES, OURS))}


def bring_back(
    host_base: Snapshot, private_base: Snapshot, host: Snapshot, private: Snapshot, facts: Facts
) -> Change:
    moves, kept = [], []
    names = _Names(host.refs)
    for ref, new in own_refs(private).items():
        old = host.refs.get(ref)
        host_moved = old != host_base.refs.get(ref)
        if new in (old, private_base.refs.get(ref)) or new not in facts.types:
            continue
        if host_moved and facts.leads_to(new, old):
            continue
        if why := _obstacle(Move(ref, old, new), host_moved, host.head, names, facts):
            kept.append(Kept(ref, new, why))
        else:
            moves.append(Move(ref, old, new))
            names.add(ref)
    stashes = set(private.stashes) - set(private_base.stashes)
    kept += [Kept(STASH, oid, Why.KIND) for oid in sorted(stashes) if oid in facts.types]
    if private.head != private_base.head and private.head in facts.unreferenced:
        kept.append(Kept(HEAD, private.head, Why.DETACHED))

    result = replace(host, refs=_moved(host.refs, moves))
    agreed = {ref: oid for ref, oid in private.refs.items() if result.refs.get(ref) == oid}
    base = replace(host_base, refs=host_base.refs | agreed)
    if host.head == host_base.head and _may_switch(result, private, facts):
        result, base = replace(result, head=private.head), replace(base, head=private.head)
    return Change(moves, kept, result, base)


def follow(base: Snapshot, host: Snapshot, private: Snapshot, facts: Facts, *, idle: bool) -> Change:
    """Repeat in the private directory what the host has done. `bring_back` has secured what this replaces.

    A branch is taken from under commits of its own only when `idle`: while no session can be using it.
    """
    if private.busy:
        return Change([], [], private, base)
    moves, postponed = [], []
    for ref in sorted({ref for ref, _ in base.refs.items() ^ host.refs.items()}):
        before, new, old = base.refs.get(ref), host.refs.get(ref), private.refs.get(ref)
        if old == new:
            continue
        if idle or old in (before, None) or ref.startswith((REMOTES, OURS)) or facts.leads_to(old, new):
            moves.append(Move(ref, old, new))
        else:
            postponed.append(Move(ref, new, before))
    names = _Names(_moved(private.refs, [move for move in moves if move.new is None]))
    moves = [move for move in moves if move.old or not names.nested(move.ref)]
    head = host.head if host.head != base.head or not private.head else private.head
    result = replace(private, refs=_moved(private.refs, moves), head=head)
    return Change(moves, [], result, replace(host, refs=_moved(host.refs, postponed)))


def _obstacle(move: Move, host_moved: bool, head: str, names: "_Names", facts: Facts) -> Why | None:
    ref, old, new = move
    branch = ref.startswith(BRANCHES) and facts.types[new or ""] == "commit"
    if not branch and (old or not ref.startswith(TAGS)):
        return Why.KIND
    if not (facts.leads_to(old, new) if old else not host_moved):
        return Why.DIVERGED if host_moved else Why.REWRITTEN
    if not old and (names.nested(ref) or names.ambiguous(ref)):
        return Why.CLASH
    if ref in facts.held:
        return Why.HELD
    return Why.NESTS if ref == head and new in facts.nesting else None


def _may_switch(host: Snapshot, private: Snapshot, facts: Facts) -> bool:
    target = replace(host, head=private.head)
    if not private.head or host.busy or private.head in facts.held or target.commit in facts.nesting:
        return False
    if private.detached:
        # A rebase detaches HEAD only for a while.
        return not private.busy and facts.types.get(private.head) == "commit"
    return (target.commit is None) == (private.commit is None)


def _moved(refs: dict[str, str], moves: Iterable[Move]) -> dict[str, str]:
    merged = {**refs, **{move.ref: move.new for move in moves}}
    return {ref: oid for ref, oid in merged.items() if oid}


class _Names:
    """The names in use, to tell whether a new ref can stand beside them."""

    def __init__(self, refs: Iterable[str]) -> None:
        self._refs = set(refs)

    @cached_property
    def _folders(self) -> set[str]:
        nearest = {ref.rpartition("/")[0] for ref in self._refs}
        return nearest.union(*map(_parents, nearest))

    def add(self, ref: str) -> None:
        self._refs.add(ref)
        self._folders.update(_parents(ref))

    def nested(self, ref: str) -> bool:
        return ref in self._folders or not self._refs.isdisjoint(_parents(ref))

    def ambiguous(self, ref: str) -> bool:
        """A tag `main` or a branch `origin/main` would change what those words mean on the host."""
        name = ref.split("/", 2)[2]
        meanings = [f"{prefix}{name}" for prefix in ("", "refs/", BRANCHES, TAGS, REMOTES)]
        return name == HEAD or not self._refs.isdisjoint(meanings)


def _parents(ref: str) -> list[str]:
    return [ref[:index] for index, character in enumerate(ref) if character == "/"]
