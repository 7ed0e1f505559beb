"""The files that tools on the host run without being asked."""

# At any depth, a change to one of these or to anything beneath it is named in the closing review.
FOLDERS = {
    ".vscode": "editor tasks and settings",
    ".idea": "editor tasks and settings",
    ".zed": "editor tasks and settings",
    ".devcontainer": "container set-up",
    ".direnv": "loaded by direnv",
    ".husky": "git hooks",
    ".githooks": "git hooks",
    ".claude": "agent settings and hooks",
    ".codex": "agent settings and hooks",
    ".cursor": "agent settings and hooks",
    ".gemini": "agent settings and hooks",
    ".opencode": "agent settings and hooks",
    ".windsurf": "agent settings and hooks",
    ".github": "CI workflows",
    ".gitea": "CI workflows",
    ".forgejo": "CI workflows",
    ".circleci": "CI workflows",
    ".buildkite": "CI workflows",
}
FILES = {
    "govern.toml": "govern's settings; whatever widens waits for `govern trust`",
    ".envrc": "run by direnv",
    "mise.toml": "run by mise",
    ".mise.toml": "run by mise",
    "mise.local.toml": "run by mise",
    ".exrc": "editor settings",
    ".nvim.lua": "editor settings",
    ".nvimrc": "editor settings",
    ".dir-locals.el": "editor settings",
    ".devcontainer.json": "container set-up",
    ".pre-commit-config.yaml": "git hooks",
    "lefthook.yml": "git hooks",
    ".lefthook.yml": "git hooks",
    "lefthook-local.yml": "git hooks",
    ".gitmodules": "where submodules come from",
    ".mcp.json": "agent settings and hooks",
    "opencode.json": "agent settings and hooks",
    "opencode.jsonc": "agent settings and hooks",
    ".aider.conf.yml": "agent settings and hooks",
    ".gitlab-ci.yml": "CI workflows",
    ".travis.yml": "CI workflows",
    "Jenkinsfile": "CI workflows",
    "azure-pipelines.yml": "CI workflows",
    "bitbucket-pipelines.yml": "CI workflows",
}
# What decides, in a git directory, which programs git runs.
GIT_CONTROLS = ("config", "config.worktree", "commondir", "hooks", "modules")
REPOSITORY = "a repository whose configuration and hooks git on the host would obey"
HOOKS = "git hooks"
GIT_CONFIG = "included in git's configuration"
UNREADABLE = "could not be looked into"
# Packages are published with their authors' editor and CI files, which nothing runs from there.
INSTALLED = ("node_modules", "site-packages")

MAX_NAMED = 40


def describe(changed: dict[str, str]) -> list[str]:
    """The closing review, from each changed path and what it is."""
    if not changed:
        return []
    # One of each kind comes first, so that a flood of one kind cannot push another out of sight.
    ordered = sorted(changed, key=lambda path: (path.count("/"), path))
    firsts = {changed[path]: path for path in reversed(ordered)}
    named = list(dict.fromkeys([*firsts.values(), *ordered]))[:MAX_NAMED]
    lines = [f"  {path}  ({changed[path]})" for path in sorted(named)]
    if len(changed) > len(named):
        lines.append(f"  and {len(changed) - len(named)} more")
    return ["review: these changed, and tools on the host may run them without asking:", *lines]
