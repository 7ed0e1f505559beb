"""The closing review, and the folders that are read-only."""

import os
import time

import pytest

from adapters.git.review import changed_since
from policy import review
from policy.workspace import Workspace
from support.repositories import inside, on_host


def test_the_review_names_what_changed_and_untracked_tool_folders_are_read_only(dev):
    for name in (".github/workflows/ci.yml", ".github/workflows/same.yml", "tracked-hooks/keep"):
        dev.write(name, "old")
    on_host(dev, "git add .; git commit -qm tools; rm -r .git/hooks; ln -s ../tracked-hooks .git/hooks")
    tasks = dev.write(".vscode/tasks.json", "old")
    script = """for f in .envrc .github/workflows/ci.yml tracked-hooks/pre-commit plain; do echo new >$f; done
    for try in 'cp plain .vscode/tasks.json' 'mv .vscode gone'; do if $try 2>&-; then echo did $try; fi; done"""
    result = inside(dev, script)
    named = [line.removeprefix("govern:").split()[0] for line in result.stderr.splitlines()[1:]]
    assert named == [".envrc", ".github/workflows/ci.yml", "tracked-hooks/pre-commit"]
    assert (result.stdout, tasks.read_text()) == ("", "old")
    said = inside(dev, "cp plain .vscode/tasks.json", "--write", ".vscode").stderr
    assert (".vscode/tasks.json" in said, ".envrc" in said) == (True, False)


@pytest.mark.parametrize(
    ("before", "change", "named"),
    [
        ("echo 1 >.envrc", "echo 2 >other", []),
        ("echo 1 >.envrc", "echo 2 >.envrc; touch -d 2001-01-01 .envrc", [".envrc"]),
        ("mkdir x; echo 1 >x/tasks.json", "mv x .vscode", [".vscode/"]),
        ("echo 1 >real; ln -s real .envrc", "echo 2 >real", [".envrc"]),
        ("mkdir x; echo 1 >x/tasks.json; ln -s x .vscode", "echo 2 >x/tasks.json", [".vscode"]),
        ("git init -q a", "echo >a/file", []),
        ("git init -q a", "echo >>a/.git/config", ["a/.git"]),
        ("git init -q a; echo 1 >a/.git/hooks/pre-push", "echo 2 >a/.git/hooks/pre-push", ["a/.git"]),
        ("git init -q a", "echo .. >a/.git/commondir", ["a/.git"]),
        ("mkdir -p a/b", "echo gitdir: x >a/b/.git", ["a/b/.git"]),
        (
            "mkdir -p node_modules/p",
            "cd node_modules/p; touch .travis.yml; git init -q",
            ["node_modules/p/.git"],
        ),
        ("mkdir a", "ln -s .. a/loop; mkfifo .envrc", [".envrc"]),
        ("true", "mkdir -p a/.git/objects/x b/objects b/refs; touch b/HEAD b/config", ["a/.git", "b/HEAD"]),
    ],
)
def test_what_counts_as_a_change(person, before, change, named):
    on_host(person, before)
    # Files are dated by a clock that ticks every few milliseconds.
    time.sleep(0.02)
    since = os.stat(person.write(person.home / "stamp", "")).st_ctime_ns
    on_host(person, change)
    assert sorted(changed_since(Workspace(person.workspace), since, {})) == named


def test_a_flood_of_one_kind_does_not_hide_another():
    flood = {f".github/{number}": "CI workflows" for number in range(1000)}
    lines = review.describe(flood | {"z/z/z/.git": review.REPOSITORY})
    assert (len(lines), lines[-1]) == (review.MAX_NAMED + 2, "  and 961 more")
    assert lines[-2].startswith("  z/z/z/.git")
