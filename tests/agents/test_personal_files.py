import pytest

from adapters.hosts import claude, codex
from adapters.hosts.personal import instructions, preferences
from adapters.linux.paths import Resolver


def resolver(person):
    return Resolver(lambda path: path.startswith(str(person.workspace)))


def brought(person):
    additions = instructions(claude.HOST, person.home, resolver(person), pytest.fail)
    assert not any(mount.writable for mount in additions.mounts)
    sources = {mount.target: mount.source for mount in additions.mounts}
    return {
        name: sources[target].removeprefix(f"{person.home}/") for name, target in additions.home_links.items()
    }


def test_instructions_and_skills_come_along_but_logins_do_not(person):
    for name in ("CLAUDE.md", "skills/a/SKILL.md", "commands/x/b.md", ".credentials.json", "projects/c.md"):
        person.write(person.home / ".claude" / name, "text")
    assert set(brought(person)) == {".claude/CLAUDE.md", ".claude/skills/a", ".claude/commands/x/b.md"}


def test_a_link_is_followed_only_to_markdown_and_never_through_the_workspace(person):
    rules = person.mkdir(person.home / ".claude/rules")
    notes = person.write(person.home / "dotfiles/AGENTS.md", "text")
    (rules / "dotfile.md").symlink_to(notes)
    (rules / "key.md").symlink_to(person.write(person.home / ".ssh/id_ed25519", "canary"))
    (rules / "dangling.md").symlink_to("nowhere.md")
    (person.workspace / "planted.md").symlink_to(notes)
    (rules / "steered.md").symlink_to(person.workspace / "planted.md")
    assert brought(person) == {".claude/rules/dotfile.md": "dotfiles/AGENTS.md"}


def test_only_harmless_preferences_come_along(person):
    person.write(
        person.home / ".claude/settings.json", '\ufeff{"model": "opus",\r\n"env": {"KEY": "canary"}}'
    )
    person.write(person.home / ".codex/config.toml", 'model = "m"\n[mcp_servers.a.env]\nKEY = "canary"\n')
    assert preferences(claude.HOST, person.home, resolver(person), pytest.fail) == {"model": "opus"}
    assert preferences(codex.HOST, person.home, resolver(person), pytest.fail) == {"model": "m"}


@pytest.mark.parametrize("content", ["{", "3", b"\xff"])
def test_unreadable_preferences_are_left_behind_with_a_warning(person, content):
    path, warnings = person.write(person.home / ".claude/settings.json", content), []
    assert preferences(claude.HOST, person.home, resolver(person), warnings.append) == {}
    assert str(path) in warnings[0]
