"""What a named command runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from policy.effective import Policy
from policy.errors import Code, Refusal
from policy.settings import Settings
from policy.workspace import Workspace


@dataclass(frozen=True)
class Invocation:
    name: str
    argv: tuple[str, ...]
    cwd: Path
    timeout: float
    settings: Settings
    wider: bool = False
    executable_digest: str | None = None


def resolve_command(policy: Policy, workspace: Workspace, name: str, params: Sequence[str]) -> Invocation:
    command = policy.settings.commands.get(name)
    if command is None:
        raise Refusal(Code.COMMAND_UNKNOWN, f"there is no command {name!r}", hint="see `govern commands`")
    if params:
        raise Refusal(Code.PARAMETER_INVALID, f"{name} takes no parameters", hint="leave them out")
    return Invocation(name, command.argv, workspace.root, command.timeout, policy.settings)
