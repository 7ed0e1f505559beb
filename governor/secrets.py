"""Resolve a secret's reference, on the trusted side."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from adapters.linux.paths import Resolver
from adapters.storage.files import read_bounded, require_unshared
from policy.errors import Code, Refusal
from policy.settings import Secret

MAX_SECRET_BYTES = 64 * 1024
COMMAND_SECONDS = 120


def resolve_secret(name: str, secret: Secret, resolver: Resolver) -> bytes:
    """`resolver` knows where sandboxes can write."""
    try:
        # Files and commands end their answer with a newline that is not part of it.
        value = _fetch(secret, resolver).rstrip(b"\r\n")
        if not value or len(value) > MAX_SECRET_BYTES or b"\0" in value:
            raise LookupError(f"it is empty, holds a NUL, or is over {MAX_SECRET_BYTES} bytes")
    except (LookupError, OSError, subprocess.TimeoutExpired) as error:
        message = f"the secret {name} is not available: {error}"
        raise Refusal(
            Code.SECRET_UNAVAILABLE, message, hint=f"check [secrets.{name}] in your settings"
        ) from None
    return value


def _fetch(secret: Secret, resolver: Resolver) -> bytes:
    if secret.command:
        return _ask(secret.command, resolver)
    if secret.file:
        path = Path(resolver.resolve(secret.file))
        require_unshared(path)
        return read_bounded(path, MAX_SECRET_BYTES)
    variable = secret.variable or "CREDENTIALS_DIRECTORY"
    if variable not in os.environ:
        raise LookupError(f"{variable} is not set")
    if secret.credential:
        return read_bounded(Path(os.environ[variable], secret.credential), MAX_SECRET_BYTES)
    return os.fsencode(os.environ[variable])


def _ask(argv: Sequence[str], resolver: Resolver) -> bytes:
    """It runs uncontained, so neither it nor its PATH nor its directory may be a sandbox's to write."""
    search = ":".join(resolver.beyond_reach(os.get_exec_path()))
    name = os.path.expanduser(argv[0])
    program = shutil.which(name, path=search) if "/" not in name or name[0] == "/" else None
    if not program or not resolver.beyond_reach([program]):
        raise LookupError(f"{argv[0]} is not found outside the places that a sandbox can write")
    done = subprocess.run(
        [program, *argv[1:]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={**os.environ, "PATH": search},
        timeout=COMMAND_SECONDS,
    )
    if done.returncode:
        raise LookupError(f"{argv[0]} failed with exit status {done.returncode}")
    return done.stdout
