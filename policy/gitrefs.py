"""What a git directory holds, as the scripts that look at one report it."""

import re
from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct, field

BRANCHES = "refs/heads/"
TAGS = "refs/tags/"
REMOTES = "refs/remotes/"
OURS = "refs/govern/"
PINS = f"{OURS}pins/"
# These belong to one git directory, and mean nothing in another.
LOCAL = ("refs/stash", "refs/bisect/", "refs/rewritten/", "refs/worktree/", "refs/prefetch/", PINS)

_OID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NAME = re.compile(r"refs/[^\x00-\x20\x7f~^:?*\[\\]{1,995}")
_MALFORMED = re.compile(r"/(?:[./]|$)|\.(?:\.|lock/|lock$|$)|@\{")
_REF_LINE = re.compile(rf"^({_OID.pattern}) ({_NAME.pattern}) (\S*)$", re.MULTILINE)
_GITLINK = "160000"
_MODES = ("100644", "100755", "120000", _GITLINK)

# Each word that began a line, and the rest of those lines.
Report = Mapping[str, list[str]]


class Snapshot(Struct, frozen=True):
    refs: dict[str, str] = field(default_factory=dict)
    # A branch's full name, or a commit's id when HEAD is detached.
    head: str = ""
    symbolic: dict[str, str] = field(default_factory=dict)
    stashes: list[str] = field(default_factory=list)
    # A checksum of what is staged.
    staged: str = ""
    # A merge, rebase or the like has begun and not ended.
    busy: bool = False

    @property
    def detached(self) -> bool:
        return is_oid(self.head)

    @property
    def commit(self) -> str | None:
        return self.head if self.detached else self.refs.get(self.head)


def is_oid(text: str) -> bool:
    return _OID.fullmatch(text) is not None


def is_ref(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and not _MALFORMED.search(text)


def parse_report(text: str) -> Report:
    report = defaultdict(list)
    for line in text.split("\n"):
        word, _, rest = line.partition(" ")
        report[word].append(rest)
    return report


def parse_snapshot(report: Report) -> Snapshot:
    """Names and ids go on to become arguments and file names, so anything malformed is left out."""
    refs, symbolic = {}, {}
    for oid, name, target in _REF_LINE.findall("\n".join(report["ref"])):
        if not name.startswith(LOCAL) and not _MALFORMED.search(name):
            if not target:
                refs[name] = oid
            elif is_ref(target):
                symbolic[name] = target
    head = "".join(report["head"])
    return Snapshot(
        refs=refs,
        head=head if is_oid(head) or (is_ref(head) and head.startswith(BRANCHES)) else "",
        symbolic=symbolic,
        stashes=[oid for oid in report["stash"] if is_oid(oid)],
        staged="".join(report["staged"]),
        busy=bool(report["busy"]),
    )


def parse_entries(report: Report) -> tuple[list[str], list[str]]:
    """From lines of `git ls-files --stage`: the submodules, and the top-level names that start with a dot."""
    paths = {mode: [line.partition("\t")[2] for line in report[mode]] for mode in _MODES}
    tops = {path.partition("/")[0] for listed in paths.values() for path in listed if path.startswith(".")}
    return [path.replace("\1", "\n") for path in paths[_GITLINK]], sorted(tops)


def short_name(ref: str) -> str:
    return ref[:12] if is_oid(ref) else ref.removeprefix(BRANCHES).removeprefix(TAGS)
