"""Resolve a secret's reference, on the trusted side."""

import os

from policy.errors import Code, Refusal
from policy.settings import Settings
from policy.workspace import Workspace


def resolve_secret(name: str, settings: Settings, workspace: Workspace) -> bytes:
    variable = settings.secrets[name].variable
    if not variable or variable not in os.environ:
        raise Refusal(Code.SECRET_UNAVAILABLE, f"the secret {name} is not set", hint="export its variable")
    return os.fsencode(os.environ[variable])
