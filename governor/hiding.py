"""The paths that `files.hide` masks."""

from collections.abc import Callable, Sequence
from pathlib import Path

from policy.errors import Code, Refusal
from policy.settings import Settings
from policy.workspace import Workspace


def hidden_paths(
    settings: Settings, workspace: Workspace, tracked: Callable[[Sequence[Path]], Sequence[Path]]
) -> tuple[Path, ...]:
    raise Refusal(Code.HIDE_INVALID, "`files.hide` is not supported yet", hint="remove it")
