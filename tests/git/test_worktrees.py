"""`govern run --worktree` and `govern worktree`."""

import shutil
from pathlib import Path

import pytest

from adapters.git.owned import OwnedWorktrees
from adapters.storage.places import Places
from policy.errors import Refusal
from support.person import assert_refused
from support.repositories import Shell, commit, inside, kept, on_host, subjects


def worktree(person, name):
    return next(row for row in person.json("worktree", "list")["worktrees"] if row["name"] == name)


@pytest.mark.slow
def test_removal_saves_commits_staged_and_uncommitted_work(dev):
    outside = dev.write(dev.home / "outside/file", "mine")
    script = f"""{commit("a")}; echo staged >README; git add README; echo edited >README; echo new >new
    git update-index --assume-unchanged a; echo hidden >a; ln -s {outside.parent} link
    mkdir sealed; touch sealed/f; chmod 500 sealed; pwd"""
    path = Path(inside(dev, script, "--worktree", "one").stdout.strip())
    assert (subjects(dev, "govern/one"), dev.git("status", "-sb")) == (["a", "Start"], "## main")
    recovery = dev.json("worktree", "remove", "one")["recovery"]
    saved = [dev.git("show", f"{recovery}{name}") for name in (":README", ":new", ":a", "^2:README")]
    assert saved == ["edited", "new", "hidden", "staged"]
    assert (path.exists(), outside.read_text()) == (False, "mine")
    assert len(dev.git("worktree", "list").splitlines()) == 1
    assert subjects(dev, "govern/one") == ["a", "Start"]


@pytest.mark.slow
def test_agents_work_side_by_side_and_cannot_move_each_others_branches(dev):
    one, two = Shell(dev, "--worktree", "one"), Shell(dev, "--worktree", "two")
    one(f"{commit('a')}; git branch -f main")
    two(f"{commit('b')}; test ! -e a")
    assert worktree(dev, "one")["state"] == "in-use"
    assert_refused(dev.govern("worktree", "remove", "one"), "WORKTREE_REFUSED")
    assert "in use in another work tree" in one.end()
    assert "another session" not in two.end()
    assert [subjects(dev, name)[0] for name in ("govern/one", "govern/two", "main")] == ["a", "b", "Start"]
    assert kept(dev) == [("heads/main", "a")]
    assert dev.json("worktree", "remove", "one")["recovery"] is None
    assert inside(dev, "cat a; git status -sb", "--worktree", "one").stdout == "a\n## govern/one\n"


@pytest.mark.slow
def test_the_quota_holds_and_a_vanished_worktree_is_made_again(dev):
    dev.configure("[git]\nmax_worktrees = 1")
    inside(dev, commit("a"), "--worktree", "one")
    assert_refused(dev.sh("true", "--worktree", "two"), "WORKTREE_REFUSED")
    shutil.rmtree(worktree(dev, "one")["path"])
    assert worktree(dev, "one")["state"] == "missing"
    assert inside(dev, "cat a; git status --porcelain", "--worktree", "one").stdout == "a\n"


@pytest.mark.slow
def test_what_govern_does_not_own_or_cannot_save_is_left_alone(dev):
    inside(dev, f"git init -q nest; cd nest; {commit('n')}", "--worktree", "one")
    path = Path(worktree(dev, "one")["path"])
    assert "nest cannot be saved" in dev.govern("worktree", "remove", "one").stderr

    dev.git("worktree", "add", path.with_name("mine"))
    on_host(dev, f"mv {path} ../moved; ln -s {dev.home}/moved {path}")
    for name in ("mine", "one"):
        assert_refused(dev.govern("worktree", "remove", name), "WORKTREE_REFUSED")
        assert_refused(dev.sh("true", "--worktree", name), "WORKTREE_REFUSED")
    assert (path.with_name("mine") / "README").exists()
    assert (dev.home / "moved/nest/n").exists()


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "-f", "a b", "x.lock", "a..b", "x" * 65, "a\n"])
def test_a_name_is_one_plain_word(tmp_path, name):
    worktrees = OwnedWorktrees(Places(tmp_path, tmp_path, tmp_path), tmp_path / ".git")
    assert worktrees.path_for("fix-1.2").name == "fix-1.2"
    with pytest.raises(Refusal, match="cannot name a worktree"):
        worktrees.path_for(name)
