"""Find the paths that `files.hide` masks."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from adapters.linux.paths import Resolver
from policy.errors import Code, Refusal
from policy.plan import within
from policy.settings import Settings
from policy.workspace import Workspace

MAX_MASKS = 256
MAX_ENTRIES = 500_000


def hidden_paths(
    settings: Settings,
    workspace: Workspace,
    tracked: Callable[[Sequence[Path]], Sequence[Path]] | None = None,
) -> tuple[Path, ...]:
    """With `tracked`, refuses a mask that would not hold. The governor's own calls go without."""
    root, budget = workspace.root, iter(range(MAX_ENTRIES))
    found: set[Path] = set()
    # Each path that is reached through a symlink which a session could remove, with the match that led to it.
    linked: dict[Path, str] = {}
    resolver = Resolver(lambda path: any(within(path, each) for each in (str(root), *settings.files.write)))
    for pattern in settings.files.hide:
        for match in _matches("/", pattern.split("/")[1:], budget):
            real = Path(os.path.realpath(match))
            # A workspace's symlink decides nothing about what lies outside the workspace.
            if real.exists() and (real.is_relative_to(root) or not Path(match).is_relative_to(root)):
                if match == str(real) or resolver.find(match):
                    found.add(real)
                else:
                    linked[real] = match
    for real, match in linked.items():
        if tracked and found.isdisjoint((real, *real.parents)):
            raise _invalid(
                f"{match} leads to {real} by a symlink, and a session could lift the mask by removing that",
                f"add {real} to `files.hide` too, or remove the symlink",
            )
    found.update(linked)
    paths = tuple(sorted(path for path in found if found.isdisjoint(path.parents)))
    if len(paths) > MAX_MASKS:
        raise _invalid(f"`files.hide` matches more than {MAX_MASKS} paths", "hide their directories instead")
    if tracked and (known := tracked(paths)):
        raise _invalid(
            f"{known[0]} is tracked by git, so hiding it would commit it as empty and leave it in the history",
            "untrack it with `git rm --cached`, or take it out of `files.hide`",
        )
    return paths


def _matches(base: str, parts: list[str], budget: Iterator[int]) -> Iterator[str]:
    """Like a shell's glob, except that `*` takes in names that start with a dot, and nothing is missed silently."""
    pending = [(base, 0)]
    seen = set(pending)
    while pending:
        path, done = pending.pop()
        steps = []
        try:
            if done == len(parts):
                os.lstat(path)
                yield path
            elif not re.search(r"[*?[]", part := parts[done]):
                steps = [(os.path.join(path, part), done + 1)]
            elif part == "**":
                below = [
                    e.path
                    for e in _entries(path, budget)
                    if e.name != ".git" and e.is_dir(follow_symlinks=False)
                ]
                steps = [(path, done + 1), *((directory, done) for directory in below)]
            else:
                steps = [
                    (entry.path, done + 1)
                    for entry in _entries(path, budget)
                    if fnmatchcase(entry.name, part)
                ]
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            # A session could close a directory to this search, and open it again in the next.
            if _is_anothers(path):
                continue
            raise _invalid(
                f"`files.hide` cannot search {path}: {error.strerror}", "mend its permissions"
            ) from None
        pending += [step for step in steps if step not in seen]
        seen.update(steps)


def _is_anothers(path: str) -> bool:
    """Whether what cannot be searched belongs to another account, so that no session can open it either."""
    nearest = next(each for each in (Path(path), *Path(path).parents) if os.path.lexists(each))
    return nearest.lstat().st_uid != os.geteuid()


def _entries(directory: str, budget: Iterator[int]) -> Iterator[os.DirEntry[str]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            if next(budget, None) is None:
                raise _invalid(
                    f"`files.hide` searches more than {MAX_ENTRIES} entries", "use narrower patterns"
                )
            yield entry


def _invalid(message: str, hint: str) -> Refusal:
    return Refusal(Code.HIDE_INVALID, message, hint=hint)
