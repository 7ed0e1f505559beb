"""Git for one run: private directories in place of the host's, kept in step with them, and the closing review."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from adapters.git.beneath import is_plain
from adapters.git.config import UserConfig
from adapters.git.host import HostRepository
from adapters.git.locks import Presence, turn
from adapters.git.private import Memory, PrivateDirectory, state_of
from adapters.git.review import changed_since, run_by_git
from governor import gitnews
from governor.gitscripts import host_mask
from governor.gitsync import News, Sync
from governor.hiding import hidden_paths
from policy import gitconfig, review
from policy.errors import Breach, Code, Refusal
from policy.gitconfig import Setting
from policy.plan import INSIDE, Additions, File, Mount
from policy.settings import Files
from policy.values import literal

if TYPE_CHECKING:
    from governor.run import Run

# The host is followed once it has been still for this long, and so not half-way through a pull.
HOST_QUIET_SECONDS = 2
RETRY_SECONDS = 10
_SETTINGS, _IGNORED = "/etc/gitconfig", f"{INSIDE}/git/ignore"


class GitWork:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._root = run.workspace.root
        self._folder = state_of(run.places, self._root)
        # Outlives a crash, so that the next run reviews what this one could not.
        self._unreviewed = self._folder / "unreviewed"
        self._host = HostRepository.of(run.workspace)
        self._presences: list[Presence] = []
        self._watched: dict[Path, str] = {}
        self._since = 0
        self._pairs: list[_Pair] = []
        self._closed: list[Mount] = []

    def open(self) -> Additions:
        """Import stranded commits, follow the host, and say what each of the run's sandboxes needs."""
        run, settings = self._run, self._run.policy.settings
        if not settings.level.isolated:
            return Additions()
        local = self._host.settings if self._host else []
        user = UserConfig(run.places.home, run.workspace, local, run.survey.resolver.writable)
        additions = self._join([*user.settings, *local])
        if lines := [line for pair in self._pairs for line in pair.take_lines(routine=True)]:
            run.tell("\n".join(lines))
        return additions | _identity(user, self._masks())

    def fit(self, additions: Additions, files: Files) -> Additions:
        """What `open` gave, for one job: it commits only if it may write the workspace, and its grants hold."""
        may_commit = files.workspace == "write" or str(self._root) in files.write
        private = {str(pair.private) for pair in self._pairs}
        mounts = (
            replace(mount, writable=may_commit) if mount.source in private else mount
            for mount in additions.mounts
            if not (mount in self._closed and mount.target in files.write)
        )
        return replace(additions, mounts=tuple(mounts))

    def sync(self) -> dict[str, News]:
        """In place of `open`, for a run that starts no session: what was done, by each repository's path."""
        if self._host and PrivateDirectory(self._folder, self._host).path.exists():
            self._join(self._host.settings)
        for pair in self._pairs:
            if pair.failure:
                self._pairs.remove(pair)
                raise pair.failure
        return {pair.where: pair.take_news() for pair in self._pairs}

    def greet_session(self) -> None:
        if self._pairs:
            with turn(self._folder):
                self._presences.append(Presence(self._folder / "sessions.lock"))
                if not self._presences[-1].alone():
                    self._run.tell(
                        "another session is working here, and shares these files, this branch and this index; "
                        "`govern run --worktree NAME` gives each its own"
                    )

    def poll(self) -> None:
        for pair in self._pairs:
            if pair.is_due():
                # Whatever stands in the way is met again, and reported, at the end.
                with contextlib.suppress(Refusal, OSError), turn(self._folder):
                    pair.attempt()

    def close(self) -> list[str]:
        """The last sync and the closing review, as lines for the person."""
        if not self._presences:
            return []
        lines = review.describe(changed_since(self._run.workspace, self._since, self._watched))
        try:
            with turn(self._folder):
                alone = self._presences[0].alone()
                for pair in self._pairs:
                    pair.finish(alone=alone)
                if alone:
                    self._unreviewed.unlink(missing_ok=True)
        except Breach:
            raise
        except Refusal as refusal:
            lines.append(_stranded(refusal))
        finally:
            while self._presences:
                self._presences.pop().close()
        return [*(line for pair in self._pairs for line in pair.take_lines(routine=False)), *lines]

    def _join(self, git_settings: list[Setting]) -> Additions:
        workspace, host = self._run.workspace, self._host
        self._watched = run_by_git(workspace, self._run.places.home, git_settings)
        with turn(self._folder):
            self._presences.append(Presence(self._folder / "runs.lock"))
            alone = self._presences[0].alone()
            crashed = alone and self._unreviewed.exists()
            self._since = _stamp(self._unreviewed if alone else self._folder / "joined", keep=crashed)
            if not host:
                return self._untracked_folders([])
            memory, additions = self._open_repository(host, str(host.git_dir), idle=alone, crashed=crashed)
        if memory and host.git_dir != host.common_dir:
            additions |= Additions((host_mask(workspace),))
        return additions | self._untracked_folders(memory.tracked) if memory else additions

    def _open_repository(
        self, host: HostRepository, target: str, *, idle: bool, crashed: bool
    ) -> tuple[Memory | None, Additions]:
        private = PrivateDirectory(self._folder, host)
        pair = _Pair(Sync(self._run, private), str(host.root.relative_to(self._root)).removesuffix("."))
        if not is_plain(host.common_dir, "objects"):
            self._run.tell(f"git is read-only: {host.common_dir}/objects is missing, or is a symlink")
            return None, _without_settings(host)
        memory = pair.attempt(idle=idle, crashed=crashed) or private.recall()
        if pair.failure and not memory:
            self._run.tell(
                f"git is read-only in {host.root}: {pair.failure.message}\nhint: {pair.failure.hint}"
            )
        if not memory:
            return None, _without_settings(host)
        self._pairs.append(pair)
        additions = Additions(
            (*private.mounts(target), *_submodule_guards(host, memory)), (private.config(),)
        )
        for name, module in host.submodules():
            opened, more = self._open_repository(
                module, private.module_target(name), idle=idle, crashed=crashed
            )
            # The host's directory for a submodule is never shown, so there is nothing of it to mask.
            additions |= more if opened else Additions()
        return memory, additions

    def _masks(self) -> str:
        """Ignore lines for what `files.hide` masks, which `git add -A` would take for empty files."""
        settings = self._run.policy.settings
        # The patterns cover what a session has yet to make: once committed, it could not be hidden.
        prefix = literal(f"{self._root}/")
        globs = [glob.removeprefix(prefix) for glob in settings.files.hide if glob.startswith(prefix)]
        lines = list(map(gitconfig.ignore_glob, globs))
        for path in hidden_paths(settings, self._run.workspace):
            inside = [parent for parent in path.parents if parent.is_relative_to(self._root)]
            if root := next((parent for parent in inside if os.path.lexists(parent / ".git")), None):
                lines.append(gitconfig.ignore_line(str(path.relative_to(root))))
        return "".join(lines)

    def _untracked_folders(self, tracked: list[str]) -> Additions:
        for name in sorted(review.FOLDERS.keys() - tracked):
            path = self._root / name
            if is_plain(self._root, name) and path.is_dir():
                reason = f"tools on the host run what is in {name}; to write there, pass `--write {name}`"
                self._closed.append(Mount("bind", str(path), str(path), reason=reason))
        return Additions(tuple(self._closed))


class _Pair:
    """A repository and its private directory, with what this run has seen of them."""

    def __init__(self, sync: Sync, where: str) -> None:
        self._sync = sync
        self.where = where
        self.private = sync.private.path
        self.failure: Refusal | None = None
        self._synced = ("", "")
        self._sample = ""
        self._next_sample = self._next_try = 0.0

    def is_due(self) -> bool:
        now = time.monotonic()
        if now < self._next_try:
            return False
        if self._sync.private.fingerprint() != self._synced[1]:
            return True
        if now < self._next_sample:
            return False
        earlier, self._sample = self._sample, self._sync.host.fingerprint()
        self._next_sample = now + HOST_QUIET_SECONDS
        return self._synced[0] != self._sample == earlier

    def attempt(self, **options: Any) -> Memory | None:
        self._next_try = time.monotonic() + RETRY_SECONDS
        try:
            memory = self._sync.sync(**options)
        except Refusal as refusal:
            if refusal.code is not Code.GIT_FAILED:
                raise
            self.failure = refusal
            return None
        self.failure, self._next_try = None, 0.0
        self._synced = (memory.host_print, memory.private_print)
        return memory

    def finish(self, *, alone: bool) -> None:
        memory = self.attempt()
        if memory and memory.host_print != self._sync.host.fingerprint():
            # Look at what was just done to the host, so that the next start need not.
            memory = self.attempt()
        if memory:
            self._sync.news.unfinished = memory.private.busy
            if alone:
                self._sync.host.release_pin()

    def take_news(self) -> News:
        news, self._sync.news = self._sync.news, News()
        return news

    def take_lines(self, *, routine: bool) -> list[str]:
        lines = gitnews.describe(self.take_news(), self.where, routine=routine)
        return [*lines, _stranded(self.failure)] if self.failure else lines


def _identity(user: UserConfig, masks: str) -> Additions:
    """As the system's settings, so that `git config --global` still works, in the private home."""
    settings = [*gitconfig.shareable(user.settings), Setting("core.excludesfile", _IGNORED)]
    files = (File(_SETTINGS, gitconfig.render(settings)), File(_IGNORED, f"{user.ignored}\n{masks}"))
    return Additions(files=files, env={"GIT_CONFIG_SYSTEM": _SETTINGS})


def _without_settings(host: HostRepository) -> Additions:
    """Where the host's own directory has to be shown: its configuration may hold credentials."""
    mask = Mount("empty", str(host.common_dir / "config"), reason="git's credentials", guards=True)
    shown = is_plain(host.common_dir, "config") and os.path.isfile(mask.target)
    return Additions((mask,) if shown else ())


def _submodule_guards(host: HostRepository, memory: Memory) -> Iterator[Mount]:
    """`git status` on the host enters each submodule and obeys the `.git` that it finds there."""
    for link in memory.gitlinks:
        entry = next((path for path in (f"{link}/.git", link) if is_plain(host.root, path)), None)
        if entry and ".." not in Path(entry).parts:
            path = str(host.root / entry)
            yield Mount("bind", path, path, reason="a submodule's repository", guards=True)


def _stamp(path: Path, *, keep: bool) -> int:
    """The time by the clock that dates files, which lags the one that programs read."""
    if not keep:
        path.touch()
    return path.stat().st_mtime_ns


def _stranded(refusal: Refusal) -> str:
    return (
        f"git: the sandbox and the host are out of step: {refusal.message}\n"
        f"  no commit is lost; {refusal.hint.removesuffix(', then try again')}, then run `govern sync`"
    )
