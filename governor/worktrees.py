"""Worktrees that govern owns, so that agents work side by side."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from adapters.git.host import HostRepository
from adapters.git.locks import turn
from adapters.git.owned import Owned, OwnedWorktrees, delete_tree
from adapters.git.private import PrivateDirectory, state_of
from adapters.storage.places import Places
from adapters.storage.runs import live_runs
from governor.configuration import load_policy
from governor.gitscripts import HOST, scripts_for
from governor.gitsync import News, Sync
from governor.hiding import hidden_paths
from governor.run import Run
from policy.effective import Policy
from policy.errors import Code, Refusal
from policy.gitrefs import BRANCHES
from policy.gitsync import RECOVERY
from policy.levels import Level
from policy.plan import Mount
from policy.text import nearest
from policy.workspace import Workspace


def git_run(places: Places, workspace: Workspace, argv: list[str], flags: Mapping[str, object] = {}) -> Run:
    """A run for the governor's own git work, which is contained even where sessions are not."""

    def load() -> Policy:
        policy = load_policy(places, workspace, flags)
        contained = policy.settings.level.isolated
        return policy if contained else load_policy(places, workspace, {**flags, "level": Level.NETWORK})

    return Run(places, workspace, argv, load)


def enter_worktree(run: Run, name: str) -> Workspace:
    """The owned worktree `name` of the repository of `run`, a `git_run`. It is made on first use."""
    host = repository(run.workspace)
    worktrees = OwnedWorktrees(run.places, host.common_dir)
    path = worktrees.path_for(name)
    folder = state_of(run.places, host.common_dir)
    with turn(folder):
        known = worktrees.all()
        if name in known and not os.path.lexists(path):
            worktrees.forget(known.pop(name))
        if name not in known:
            if len(known) >= (quota := run.policy.settings.git.max_worktrees):
                raise Refusal(
                    Code.WORKTREE_REFUSED,
                    f"this repository has {len(known)} of govern's worktrees, and `git.max_worktrees` is {quota}",
                    hint="see `govern worktree list`, and `govern worktree remove` one",
                )
            worktrees.make(path, partial(_check_out, run, host, folder, path))
            run.tell(f"made the worktree {path} on the branch govern/{name}")
        return worktrees.workspace(worktrees.all()[name])


def remove_worktree(places: Places, workspace: Workspace, name: str) -> tuple[Owned, News]:
    """Its commits and its uncommitted work reach the host's repository first. Its branch stays."""
    worktrees = OwnedWorktrees(places, repository(workspace).common_dir)
    known = worktrees.all()
    if name not in known:
        close = "".join(f"did you mean `{other}`? " for other in nearest(name, known)[:1])
        raise Refusal(
            Code.WORKTREE_REFUSED,
            f"govern owns no worktree named `{name}` in this repository",
            hint=f"{close}see `govern worktree list`",
        )
    owned = known[name]
    if not os.path.lexists(owned.path):
        worktrees.forget(owned)
        return owned, News()
    inner, folder = worktrees.workspace(owned), state_of(places, owned.path)
    with git_run(places, inner, ["worktree", "remove", name]) as run, turn(folder):
        if others := [other for other in runs_of(places, owned) if other != run.id]:
            raise Refusal(
                Code.WORKTREE_REFUSED,
                f"run {others[0]} is using the worktree `{name}`",
                hint=f"wait for it, or end it with `govern stop {others[0]}`",
                retryable=True,
            )
        sync = Sync(run, PrivateDirectory(folder, repository(inner)))
        _save(run, sync, owned)
        delete_tree(owned.path)
        worktrees.forget(owned)
        sync.host.release_pin()
        delete_tree(sync.private.path)
    return owned, sync.news


def runs_of(places: Places, owned: Owned) -> list[str]:
    return [record.id for record in live_runs(places) if Path(record.workspace).is_relative_to(owned.path)]


def repository(workspace: Workspace) -> HostRepository:
    if host := HostRepository.of(workspace):
        return host
    raise Refusal(
        Code.WORKSPACE_INVALID,
        f"{workspace.root} is not a git repository",
        hint="change to one, or pass `--workspace DIR`",
    )


def _check_out(run: Run, host: HostRepository, folder: Path, path: Path, draft: Path, reason: str) -> str:
    mount, branch = Mount("bind", str(path), str(draft), True, "the new worktree"), f"govern/{path.name}"
    with scripts_for(run, host, folder) as scripts:
        arguments = (scripts.git_dir, HOST, str(host.common_dir), str(path), branch, reason)
        return scripts.on_host("checkout", *arguments, locks=[BRANCHES + branch], mounts=[mount])["id"][0]


def _save(run: Run, sync: Sync, owned: Owned) -> None:
    settings = run.policy.settings
    hidden = hidden_paths(settings, run.workspace, lambda _: ()) if settings.files.hide else ()
    unsaved = [path for path in hidden if path.is_relative_to(owned.path)]
    sync.sync(idle=True, crashed=True)
    with scripts_for(run, sync.host, sync.private.folder) as scripts:
        ref = RECOVERY + owned.name
        report = scripts.on_private(sync.private, "save", str(owned.path), ref, locks=[ref])
    nested = (owned.path / link.replace("\1", "\n") for link in report["gitlink"])
    unsaved += [path for path in nested if os.path.lexists(path / ".git")]
    if unsaved:
        raise Refusal(
            Code.WORKTREE_REFUSED,
            f"{unsaved[0]} cannot be saved, since it is hidden or is a repository of its own",
            hint="move it out of the worktree or delete it, then try again",
        )
    sync.sync(idle=True)
    if not {kept.oid for kept in sync.news.kept.values()}.issuperset(report["saved"]):
        raise Refusal(
            Code.WORKTREE_REFUSED,
            f"the uncommitted work in {owned.path} did not reach the repository",
            hint="commit or discard it, then try again",
        )
