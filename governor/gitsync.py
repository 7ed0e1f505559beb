"""Keep one repository of the host and its private directory in step."""

import os
import tempfile
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from adapters.git.private import Memory, PrivateDirectory
from adapters.git.stale import PACKED_REFS
from governor.gitscripts import HOST, Scripts, scripts_for
from policy.errors import Code, Refusal
from policy.events import Kind
from policy.gitrefs import OURS, Report, Snapshot, is_oid, parse_entries, parse_report, parse_snapshot
from policy.gitsync import HEAD, Change, Facts, Kept, Move, bring_back, follow, kept_name, own_refs
from policy.text import portable
from policy.units import GIB, MIB

if TYPE_CHECKING:
    from governor.run import Run

MAX_BUNDLE_BYTES = 4 * GIB
MAX_REPORT_BYTES = 32 * MIB
MAX_CHANGED_REFS = 5000
# As git does on a fetch, so that each commit does not leave a pack of its own.
MAX_LOOSE_OBJECTS = 100


class News(Struct):
    """What this run's syncs have done, for the person."""

    moved: dict[str, Move] = field(default_factory=dict)
    kept: dict[str, Kept] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)
    # The host's HEAD, if it was moved; and both HEADs, if they are left apart.
    head: str | None = None
    apart: tuple[str, str] | None = None
    unfinished: bool = False
    set_aside: str | None = None


class Sync:
    """Call it during the work tree's `turn`."""

    def __init__(self, run: "Run", private: PrivateDirectory) -> None:
        self._run = run
        self.private = private
        self.host = private.host
        self.news = News()

    def sync(self, *, idle: bool = False, crashed: bool = False) -> Memory:
        """`idle`: no sandbox is using the private directory."""
        memory = self.private.recall()
        if memory is None:
            return self._create()
        loose = self.host.is_loose(memory.pin)
        intact = (loose, self.host.pack_fingerprint()) == (memory.pin_is_loose, memory.pack_print)
        # Since the last session the host may have pruned what was pinned, or been cloned anew.
        suspect = idle and bool(memory.pin) and not (intact or loose)
        if not self.host.restore_pin(memory.pin, intact=intact) or suspect:
            memory.host_print = ""
        try:
            self._reconcile(memory, idle=idle, crashed=crashed)
        except Refusal as refusal:
            if not (suspect and refusal.code is Code.GIT_FAILED and self._lacks_objects(memory)):
                raise
            memory.damaged = True
        if idle and (memory.damaged or (suspect and self._lacks_objects(memory))):
            self.news.set_aside = str(self.private.set_aside())
            return self._create()
        return memory

    def _reconcile(self, memory: Memory, *, idle: bool, crashed: bool) -> None:
        # Each fingerprint is taken before the look that it stands for, so no change is missed.
        host_print, private_print = self.host.fingerprint(), self.private.fingerprint()
        due = host_print != memory.host_print or crashed or (idle and (memory.behind or memory.damaged))
        if not due and private_print == memory.private_print:
            return
        with (
            scripts_for(self._run, self.host, self.private.folder) as scripts,
            tempfile.TemporaryFile(dir=self.private.folder, buffering=0) as bundle,
        ):
            inside = memory.private
            if private_print != memory.private_print:
                inside = self._export(scripts, memory, bundle)
            memory.private_print = private_print
            if due or inside != memory.private:
                report = self._survey(scripts, memory, inside, bundle)
                host, facts = self._import(scripts, memory, inside, report)
                if not memory.damaged:
                    self._follow(scripts, memory, host, facts, idle=idle, crashed=crashed)
        memory.host_print = host_print
        self.private.remember(memory)

    def _lacks_objects(self, memory: Memory) -> bool:
        with scripts_for(self._run, self.host, self.private.folder) as scripts:
            _hand_host_tips(scripts, memory)
            return bool(scripts.on_private(self.private, "check")["damaged"])

    def _create(self) -> Memory:
        memory = Memory(Snapshot(), Snapshot(), self.host.fingerprint(), "", self.host.seed_fingerprint())
        with scripts_for(self._run, self.host, self.private.folder) as scripts:
            memory.host = parse_snapshot(self._survey(scripts, memory, memory.private, None))
        if not memory.host.head:
            raise Refusal(Code.GIT_FAILED, "HEAD names no branch or commit", hint="check out a branch")
        memory.private = replace(memory.host, staged="", busy=False)
        self.private.create(memory)
        return memory

    def _export(self, scripts: Scripts, memory: Memory, bundle: IO[bytes]) -> Snapshot:
        """Leaves `bundle` at the start of its pack."""
        base = memory.private
        refs = (f"ref {oid} {ref} " for ref, oid in base.refs.items())
        scripts.hand("known", [*refs, *(f"stash {oid}" for oid in base.stashes), f"head {base.head}"])
        _hand_host_tips(scripts, memory)
        index_print = self.private.index_fingerprint()
        scripts.on_private(self.private, "export", str(MAX_BUNDLE_BYTES), stdout=bundle.fileno())
        header, ended, _ = os.pread(bundle.fileno(), MAX_REPORT_BYTES, 0).partition(b"\n\n")
        if not ended:
            raise _too_many(f"the list of refs is longer than {MAX_REPORT_BYTES // MIB} MiB")
        bundle.seek(len(header) + len(ended))
        report = parse_report(os.fsdecode(header))
        memory.damaged |= bool(report["damaged"])
        memory.index_print = index_print if report["nothing-staged"] else ""
        return parse_snapshot(report)

    def _survey(self, scripts: Scripts, memory: Memory, inside: Snapshot, bundle: IO[bytes] | None) -> Report:
        questions = list(_questions(memory, inside))
        if len(questions) > MAX_CHANGED_REFS:
            raise _too_many(f"more than {MAX_CHANGED_REFS:,} refs differ from the host's")
        scripts.hand("questions", questions)
        scripts.hand("pinned", sorted(set(memory.host.refs.values())))
        unpack, options = "none", {}
        if bundle and (start := os.pread(bundle.fileno(), 12, bundle.tell())):
            unpack = "loose" if int.from_bytes(start[8:]) <= MAX_LOOSE_OBJECTS else "pack"
            options = {"stdin": bundle.fileno()}
        arguments = (scripts.git_dir, HOST, self.host.pin, memory.pin, unpack)
        memory.pack_print = self.host.pack_fingerprint()
        report = scripts.on_host("survey", *arguments, locks=[self.host.pin], mounts=(), **options)
        memory.pin = "".join(filter(is_oid, report["pin"]))
        memory.pin_is_loose = self.host.is_loose(memory.pin)
        memory.gitlinks, memory.tracked = parse_entries(report)
        return report

    def _import(
        self, scripts: Scripts, memory: Memory, inside: Snapshot, report: Report
    ) -> tuple[Snapshot, Facts]:
        host = parse_snapshot(report)
        facts = Facts.parse(report, host)
        change = bring_back(memory.host, memory.private, host, inside, facts)
        superseded = _superseded(memory, change, facts)
        moves = [
            *change.moves,
            *(Move(kept.under, None, kept.oid) for kept in change.kept if kept.under not in host.refs),
        ]
        head = change.result.head if change.result.head != host.head else ""
        if moves or head:
            refs = {portable(move.ref): move.new for move in moves} | ({HEAD: portable(head)} if head else {})
            self._run.record(Kind.SYNC, refs=refs)
            _hand_moves(scripts, [], [*moves, *superseded])
            commits = (host.commit or "", change.result.commit or "")
            scripts.on_host("apply", scripts.git_dir, head, *commits, locks=_locks([*moves, *superseded]))
        news = self.news
        for move in change.moves:
            news.moved[move.ref] = move._replace(old=news.moved.get(move.ref, move).old)
        for move in superseded:
            news.kept.pop(move.ref, None)
        news.kept |= {kept.under: kept for kept in change.kept}
        news.deleted |= own_refs(memory.private).keys() - inside.refs.keys()
        news.deleted = {ref for ref in news.deleted if ref in host.refs and ref not in inside.refs}
        news.head = head or news.head
        memory.kept |= {kept.ref: kept.oid for kept in change.kept}
        memory.kept = {ref: oid for ref, oid in memory.kept.items() if ref == HEAD or ref in inside.refs}
        memory.host, memory.private = change.base, inside
        if moves or head:
            memory.host_print = ""
            self.private.remember(memory)
        return change.result, facts

    def _follow(
        self, scripts: Scripts, memory: Memory, host: Snapshot, facts: Facts, *, idle: bool, crashed: bool
    ) -> None:
        inside = memory.private
        change = follow(memory.host, host, inside, facts, idle=idle)
        result, seed_print = change.result, self.host.seed_fingerprint()
        index = "keep"
        if result.commit != inside.commit or change.base.staged != memory.host.staged:
            index = "copy" if result.commit == host.commit else "carry"
        if index == "copy":
            self.host.copy_index(scripts.handed / "index")
        if reseed := seed_print != memory.seed_print:
            (scripts.handed / "seed").mkdir()
            self.host.copy_seeds(scripts.handed / "seed")
        links = change.base.symbolic.items() - memory.host.symbolic.items()
        if result != inside or index != "keep" or reseed or links or crashed:
            head = result.head if result.head != inside.head else ""
            plain = idle and not (crashed or reseed or links)
            if plain and self._overwrite(scripts, memory, change.moves, head, index):
                copied = index == "copy"
            else:
                scripts.hand("symbolic", map(" ".join, links))
                deletions = [move for move in change.moves if not move.new]
                _hand_moves(scripts, deletions, [move for move in change.moves if move.new], checked=not idle)
                commits = (inside.commit or "", result.commit or "")
                flags = (index, memory.host.staged, "tidy" if idle else "", self.private.modules)
                locks = [*_locks(change.moves), *dict(links)]
                report = scripts.on_private(self.private, "follow", head, *commits, *flags, locks=locks)
                copied = bool(report["copied"])
            if index != "keep":
                memory.index_print = self.private.index_fingerprint() if idle and copied else ""
            if idle:
                memory.private_print = self.private.fingerprint()
        memory.host, memory.private, memory.seed_print = change.base, result, seed_print
        memory.behind = change.base != host
        self.news.apart = (result.head, host.head) if result.head != host.head and not result.busy else None

    def _overwrite(self, scripts: Scripts, memory: Memory, moves: list[Move], head: str, index: str) -> bool:
        """Spare a start the sandbox, where following is only a matter of replacing files. False if it is more."""
        refs = {move.ref: move.new for move in moves if move.new}
        if len(refs) != len(moves) or (self.private.modules and not self.private.links_modules()):
            return False
        if index == "keep":
            return self.private.overwrite(refs, head, None)
        # A split index is several files.
        copies = list(scripts.handed.glob("index/*"))
        whole = [copy.name for copy in copies] == ["index"]
        replaceable = memory.index_print == self.private.index_fingerprint()
        return whole and replaceable and self.private.overwrite(refs, head, copies[0])


def _questions(memory: Memory, inside: Snapshot) -> Iterator[str]:
    """What `Facts` must answer."""
    for ref, oid in own_refs(inside).items():
        if not oid == memory.host.refs.get(ref) == memory.private.refs.get(ref):
            yield f"{oid} ref {ref}"
    yield from (f"{oid} stash" for oid in inside.stashes if oid not in memory.private.stashes)
    if inside.commit and not inside.head == memory.host.head == memory.private.head:
        yield f"{inside.commit} head {inside.head}"
    for ref, kept in memory.kept.items():
        now = inside.commit if ref == HEAD else inside.refs.get(ref)
        if now and now != (memory.private.commit if ref == HEAD else memory.private.refs.get(ref)):
            yield f"{now} after {kept}"


def _superseded(memory: Memory, change: Change, facts: Facts) -> list[Move]:
    """One line of work needs only its latest commit kept."""
    earlier = [(kept, memory.kept.get(kept.ref, "")) for kept in change.kept]
    return [
        Move(kept_name(kept.ref, oid), oid, None)
        for kept, oid in earlier
        if oid != kept.oid
        and facts.leads_to(oid, kept.oid)
        and change.result.refs.get(kept_name(kept.ref, oid)) == oid
    ]


def _locks(moves: list[Move]) -> list[str]:
    """Git locks HEAD along with its branch, and the packed refs to delete one."""
    deletes = not all(move.new for move in moves)
    return [*(move.ref for move in moves), HEAD, *([PACKED_REFS] if deletes else [])]


def _hand_host_tips(scripts: Scripts, memory: Memory) -> None:
    scripts.hand("host-tips", {oid for ref, oid in memory.host.refs.items() if not ref.startswith(OURS)})


def _hand_moves(scripts: Scripts, first: list[Move], second: list[Move], *, checked: bool = True) -> None:
    """Two transactions. If `checked`, each ref must still be what it was seen to be."""
    for name, moves in (("first", first), ("second", second)):
        scripts.hand(name, (_instruction(move, checked) for move in moves))


def _instruction(move: Move, checked: bool) -> str:
    old = f" {move.old or '0' * len(move.new or '')}" if checked else ""
    return f"update {move.ref} {move.new}{old}" if move.new else f"delete {move.ref}{old}"


def _too_many(what: str) -> Refusal:
    return Refusal(
        Code.GIT_FAILED, what, hint="in a session, delete the branches and tags that are not needed"
    )
