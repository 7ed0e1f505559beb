"""Read Tiber's `.tiber/commands.json` as named commands."""

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from policy.errors import Code, Refusal
from policy.settings import MIN_PREVIEW, Text
from policy.units import MIB

PATH = ".tiber/commands.json"


def _at_most(limit: int) -> AfterValidator:
    def check(text: str) -> str:
        # Tiber counts as JavaScript does.
        if len(text.encode("utf-16-le")) > 2 * limit:
            raise ValueError(f"it is longer than {limit} UTF-16 code units")
        return text

    return AfterValidator(check)


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class _Command(_Strict):
    name: str = Field(pattern=r"^[a-z][a-z0-9-]{0,63}$")
    executable: Annotated[str, Field(pattern=r"^/[^\x00]*$"), _at_most(500)]
    purpose: Literal["test", "verification"]
    argv: list[Annotated[Text, _at_most(4096)]] = Field(max_length=64)
    cwd: Literal["worktree"]
    environment: dict[Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")], Text] = Field(max_length=32)
    timeoutMs: int = Field(ge=1, le=3_600_000)
    maxOutputBytes: int = Field(ge=1, le=MIB)


class _Catalog(_Strict):
    schemaVersion: Literal[1]
    commands: list[_Command] = Field(min_length=1, max_length=64)


def import_catalog(text: str) -> dict[str, dict[str, Any]]:
    """Each command as a settings file holds it."""
    try:
        commands = _Catalog.model_validate_json(text).commands
    except ValidationError as failure:
        error = failure.errors()[0]
        where = ".".join(map(str, error["loc"]))[:200] or "the document"
        raise _invalid(f"{where}: {error['msg'].removeprefix('Value error, ')}") from None
    name, count = Counter(command.name for command in commands).most_common(1)[0]
    if count > 1:
        raise _invalid(f"the name {name} is used by {count} commands")
    return {
        command.name: {
            "description": f"Tiber's {command.purpose} command",
            "argv": [command.executable, *command.argv],
            "timeout": f"{command.timeoutMs}ms"
            if command.timeoutMs % 1000
            else f"{command.timeoutMs // 1000}s",
            # Tiber passes nothing on, and its output bound is that of the preview.
            "env": {"pass": [], "set": command.environment},
            "output": {"preview": max(command.maxOutputBytes, MIN_PREVIEW)},
        }
        for command in commands
    }


def _invalid(cause: str) -> Refusal:
    return Refusal(
        Code.IMPORT_INVALID, f"{PATH} cannot be imported: {cause}", hint="correct it, or move it aside"
    )
