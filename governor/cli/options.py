"""Options and prompts that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from policy.errors import Code, Refusal

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
WorkspaceDir = Annotated[
    Path | None,
    typer.Option("--workspace", metavar="DIR", help="The workspace. By default, the enclosing repository."),
]


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not os.isatty(0):
        raise Refusal(
            Code.CONFIRMATION_REQUIRED, "there is no terminal to ask on", hint="pass `--yes` to go ahead"
        )
    if not typer.confirm(question, err=True):
        raise Refusal(Code.CONFIRMATION_REQUIRED, "nothing was changed", hint="answer `y` to go ahead")
