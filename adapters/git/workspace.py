"""Find the workspace without running git, which believes whatever a sandbox planted."""

import os
import re
from pathlib import Path

from adapters.storage.files import read_bounded
from policy.errors import Code, Refusal
from policy.workspace import Workspace

MAX_POINTER_BYTES = 64 * 1024


def find_workspace(chosen: Path | None, home: Path) -> Workspace:
    """`chosen`, else the nearest ancestor that holds `.git`, else the current directory."""
    hint = "change to a project's directory, or pass `--workspace DIR`"
    try:
        start = (chosen or Path.cwd()).resolve(strict=True)
    except (OSError, RuntimeError):
        raise Refusal(
            Code.WORKSPACE_INVALID, f"{chosen or 'the current directory'} does not exist", hint=hint
        ) from None
    if not start.is_dir():
        raise Refusal(Code.WORKSPACE_INVALID, f"{start} is not a directory", hint=hint)
    home = home.resolve()
    if home.is_relative_to(start):
        raise Refusal(Code.WORKSPACE_INVALID, f"{start} is or holds your home directory", hint=hint)
    for root in [start] if chosen else [start, *start.parents]:
        # A dotfiles repository in the home directory does not make all of it a workspace,
        # and nor does a `.git` that anyone could have left in a place such as /tmp.
        if home.is_relative_to(root) or (root != start and root.stat().st_mode & 0o1002 == 0o1002):
            break
        if workspace := _repository_at(root):
            return workspace
    return Workspace(start)


def _repository_at(root: Path) -> Workspace | None:
    entry = root / ".git"
    if entry.is_symlink() or not entry.exists():
        return None
    if entry.is_dir():
        return Workspace(root, entry, entry)
    target = _follow(entry, r"\Agitdir: (.+)$", root)
    if target is None or target.is_relative_to(root):
        return None
    # The common directory comes from the layout: a `commondir` file could name any repository.
    common = target.parent.parent
    linked = target.parent.name == "worktrees" and _follow(target / "gitdir", r"\A(.+)$", target) == entry
    if linked and _is_repository(common):
        return Workspace(root, target, common)
    if _follow(target / "config", r"^\s*worktree = (.+)$", target) == root and _is_repository(target):
        return Workspace(root, target, target)
    return None


def _follow(file: Path, pattern: str, base: Path) -> Path | None:
    """The path that `file` names."""
    try:
        match = re.search(pattern, os.fsdecode(read_bounded(file, MAX_POINTER_BYTES, follow=False)), re.M)
        return (base / match[1].rstrip("\r")).resolve(strict=True) if match else None
    except (OSError, RuntimeError, ValueError):
        return None


def _is_repository(path: Path) -> bool:
    return (path / "HEAD").is_file() and (path / "objects").is_dir() and (path / "refs").is_dir()
