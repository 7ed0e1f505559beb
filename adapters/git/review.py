"""Find the changed files that tools on the host run by themselves.

A file has changed if its ctime says so, which no sandbox can forge. So a start needs no listing.
"""

import glob
import os
from pathlib import Path

from adapters.git.config import expand, is_include
from policy import review
from policy.gitconfig import Setting
from policy.workspace import Workspace

MAX_DIRECTORIES = 500_000
TOO_MANY = f"not reviewed to the end: it has over {MAX_DIRECTORIES:,} directories"


def run_by_git(workspace: Workspace, home: Path, settings: list[Setting]) -> dict[Path, str]:
    """The places in the work tree from which the host's git takes hooks or configuration."""
    if not workspace.common_dir:
        return {}
    hooks = workspace.common_dir / "hooks"
    named = dict.fromkeys([hooks, *hooks.glob("*")], review.HOOKS)
    for key, value in settings:
        if key == "core.hookspath":
            folder = expand(value, home, workspace.root)
            named |= dict.fromkeys([folder, *folder.glob("*")], review.HOOKS)
        elif is_include(key):
            named[expand(value, home, workspace.common_dir)] = review.GIT_CONFIG
    places = {
        Path(resolve(path)): kind
        for path, kind in named.items()
        for resolve in (os.path.normpath, os.path.realpath)
        if "\0" not in str(path)
    }
    return {
        path: kind
        for path, kind in places.items()
        if workspace.root in path.parents and not path.is_relative_to(workspace.common_dir)
    }


def changed_since(workspace: Workspace, since: int, watched: dict[Path, str]) -> dict[str, str]:
    """What changed at or after `since` nanoseconds, by path from the root, with what each is."""
    root = f"{workspace.root}/"
    special = {str(path): kind for path, kind in watched.items()}
    notable = {".git", "HEAD", *review.FOLDERS, *review.FILES, *(path.name for path in watched)}
    own = root + ".git" if workspace.git_dir else None
    changed: dict[str, str] = {}
    # Each directory comes with the kind of folder it lies in, and whether a package manager filled it.
    pending: list[tuple[str, str | None, bool]] = [(root, None, False)]
    for _ in range(MAX_DIRECTORIES):
        if not pending:
            break
        directory, within, installed = pending.pop()
        try:
            entries = [
                entry
                for entry in os.scandir(directory)
                if within or entry.name in notable or entry.is_dir(follow_symlinks=False)
            ]
        except OSError:
            if _is_newer(directory, since):
                changed[directory] = review.UNREADABLE
            continue
        found = len(changed)
        for entry in entries:
            name, path = entry.name, entry.path
            if name == ".git":
                if path != own and any(_is_newer(item, since) for item in (path, *_controls(path))):
                    changed[path] = review.REPOSITORY
                continue
            if name == "HEAD" and _is_changed_repository(directory, since):
                changed[directory.rstrip("/") + "/HEAD"] = review.REPOSITORY
            kind = within or special.get(path)
            if not (kind or installed):
                kind = review.FOLDERS.get(name) or review.FILES.get(name)
            if entry.is_dir(follow_symlinks=False):
                pending.append((path, kind, installed or name in review.INSTALLED))
            elif kind and (_is_newer(path, since) or _leads_to_newer(entry, since, root)):
                changed[path] = kind
        # A folder that was renamed into place changes, though none of its files does.
        if within and entries and len(changed) == found and _is_newer(directory, since):
            changed[f"{directory}/"] = within
    else:
        changed[root + "."] = TOO_MANY
    parents = {os.path.dirname(path.rstrip("/")) + "/" for path in changed}
    return {path.removeprefix(root): kind for path, kind in changed.items() if path not in parents}


def _controls(git_dir: str) -> list[str]:
    return [
        *(f"{git_dir}/{name}" for name in review.GIT_CONTROLS),
        *glob.glob(f"{glob.escape(git_dir)}/hooks/*"),
    ]


def _is_changed_repository(directory: str, since: int) -> bool:
    """Whether git, when run in it, takes it for a repository, and that has changed."""
    has = {name for name in ("objects", "refs", "commondir") if os.path.lexists(f"{directory}/{name}")}
    parts = (*(f"{directory}/{name}" for name in (*has, "HEAD")), *_controls(directory))
    return ("commondir" in has or len(has) == 2) and any(_is_newer(part, since) for part in parts)


def _leads_to_newer(link: os.DirEntry[str], since: int, root: str) -> bool:
    if not link.is_symlink():
        return False
    target = os.path.realpath(link.path)
    return target.startswith(root) and any(
        _is_newer(str(path), since) for path in (target, *Path(target).glob("*"))
    )


def _is_newer(path: str, since: int) -> bool:
    try:
        return os.lstat(path).st_ctime_ns >= since
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True
