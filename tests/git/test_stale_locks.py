"""Locks that govern's own git held when it was killed are cleared, and nobody else's."""

import os
import time

import pytest

from adapters.git.stale import OVERRUN_SECONDS, PACKED_REFS, TABLES, LockNote
from support.kernel import descendants, gone, named
from support.person import assert_refused, eventually
from support.repositories import Shell, commit, inside, on_host, subjects

# The real git. It stalls before the subcommand POINT, or by a hook while it holds the locks for the ref POINT.
WRAPPER = """#!/bin/sh
for word; do
    shift
    case $word in refs/*) ;; POINT) sleep 60 ;; esac
    [ "$word" = core.hooksPath=/dev/null ] && word=core.hooksPath=${0%/*}
    set -- "$@" "$word"
done
exec /usr/bin/git "$@"
"""


def stalled_at(person, point, *flags, script="true"):
    hook = f'#!/bin/sh\nif [ "$1" = prepared ] && grep -q " {point}"; then sleep 60; fi\n'
    person.write(person.base / "tools/reference-transaction", hook, 0o755)
    tools = person.write(person.base / "tools/git", WRAPPER.replace("POINT", point), 0o755).parent
    session = person.start("run", *flags, "--", "sh", "-c", script, env={"PATH": f"{tools}:/usr/bin:/bin"})
    named(session, "sleep")
    return session


def end(session, how):
    tree = descendants(session)
    how()
    session.communicate(timeout=100)
    eventually(lambda: gone(tree))


def locks(folder):
    return sorted(path.name for path in folder.rglob("*.lock"))


@pytest.mark.slow
@pytest.mark.parametrize("ref", ["refs/govern/pins/", "refs/heads/main"])
def test_a_kill_while_a_ref_of_the_hosts_is_locked_stops_no_later_commit(dev, ref):
    inside(dev, "true")
    session = stalled_at(dev, ref, script=commit("a"))
    end(session, session.kill)
    assert set(locks(dev.workspace / ".git")) - {"index.lock"}
    assert "out of step" not in inside(dev, commit("b")).stderr
    assert locks(dev.workspace / ".git") == []
    on_host(dev, commit("c"))
    assert (subjects(dev), dev.git("status", "-sb")) == (["c", "b", "a", "Start"], "## main")


@pytest.mark.slow
def test_a_session_that_outlives_a_killed_one_gets_the_private_directory_back(dev):
    survivor = Shell(dev)
    survivor.unseen("true")
    on_host(dev, commit("a"))
    session = stalled_at(dev, "refs/heads/main")
    end(session, session.kill)
    assert {"index.lock", "main.lock"} <= set(locks(dev.state))
    assert "out of step" not in inside(dev, commit("b")).stderr
    assert subjects(dev) == ["b", "a", "Start"]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill", "terminate"])
@pytest.mark.parametrize("point", ["refs/heads/govern/one", "read-tree"])
def test_a_worktree_whose_making_was_cut_short_is_made_again(dev, point, how):
    session = stalled_at(dev, point, "--worktree", "one")
    end(session, getattr(session, how))
    assert inside(dev, f"{commit('a')}; git status -sb", "--worktree", "one").stdout == "## govern/one\n"
    assert (subjects(dev, "govern/one"), locks(dev.workspace / ".git")) == (["a", "Start"], [])
    assert os.listdir(dev.workspace / ".git/worktrees") == ["one"]


@pytest.mark.slow
def test_a_lock_taken_late_in_a_long_call_is_cleared(dev):
    inside(dev, "true")
    session = stalled_at(dev, "read-tree", script=commit("a"))
    time.sleep(OVERRUN_SECONDS * 2)
    lock = dev.write(".git/refs/heads/main.lock", "")
    note = next(dev.state.rglob("locking"))
    eventually(lambda: note.stat().st_mtime >= lock.stat().st_mtime)
    end(session, session.kill)
    inside(dev, "true")
    assert subjects(dev) == ["a", "Start"]


@pytest.mark.slow
def test_a_worktree_that_is_being_made_is_not_pruned(dev):
    stalled_at(dev, "read-tree", "--worktree", "one")
    dev.git("worktree", "prune")
    assert os.listdir(dev.workspace / ".git/worktrees") == ["one"]


@pytest.mark.slow
def test_a_failed_checkout_leaves_the_record_of_a_persons_own_worktree(dev):
    path = inside(dev, "pwd", "--worktree", "one").stdout.strip().replace("/one", "/mine")
    on_host(dev, f"git worktree add -q --lock {path}; mv {path} ../moved")
    assert_refused(dev.sh("true", "--worktree", "mine"), "GIT_FAILED")
    assert dev.git("-C", "../moved", "status", "-sb") == "## mine"
    assert "locked" not in os.listdir(dev.workspace / ".git/worktrees/one")


def test_only_a_lock_that_the_killed_script_could_have_taken_is_cleared(tmp_path, monkeypatch):
    base, outside = tmp_path / "git", tmp_path / "outside"
    (base / "reftable").mkdir(parents=True)
    outside.mkdir()
    (base / "link").symlink_to(outside)
    note = LockNote(tmp_path)
    note.write(base, ["ours", "earlier", "later", "retaken", "link/behind", PACKED_REFS, TABLES])
    since = time.time()
    os.utime(tmp_path / "locking", (since + 5, since + 5))
    others = {"earlier.lock": -60, "later.lock": 7, "retaken.lock": 1, "unnamed.lock": 1, "ours": 1}
    ours = ["ours.lock", "packed-refs.new", "reftable/tables.list.lock", "reftable/1.ref.lock"]
    for name, age in (others | dict.fromkeys([*ours, "link/behind.lock"], 1)).items():
        (base / name).touch()
        os.utime(base / name, (since + age, since + age))
    monkeypatch.setattr(time, "sleep", lambda _: os.utime(base / "retaken.lock", (since + 2, since + 2)))
    note.clear_locks()
    assert {path.name for path in base.rglob("*")} == {*others, "link", "reftable"}
    assert os.listdir(outside) == ["behind.lock"]


@pytest.mark.slow
def test_a_lock_that_a_person_takes_after_a_finished_sync_is_left_alone(dev):
    inside(dev, commit("a"))
    lock = dev.write(".git/refs/heads/main.lock", "")
    for _ in range(2):
        assert "govern sync" in inside(dev, "git commit -q --allow-empty -m b").stderr
    assert (lock.exists(), subjects(dev)) == (True, ["a", "Start"])
