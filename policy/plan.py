"""The sandbox plan: plain data that drives the launch, the attestation and the corroboration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# The governor's own corner of every sandbox.
INSIDE = "/run/sandbox"
HOME = f"{INSIDE}/home"
CLIENT = f"{INSIDE}/bin/govern"


@dataclass(frozen=True)
class Mount:
    kind: Literal["bind", "tmpfs", "proc", "dev"]
    target: str
    source: str | None = None
    writable: bool = False
    reason: str = ""


@dataclass(frozen=True)
class File:
    """A generated, read-only file in the sandbox's own root."""

    target: str
    content: str
    executable: bool = False


@dataclass(frozen=True)
class Additions:
    """What a part of the governor, such as git or an agent host, adds to a sandbox."""

    # Sources are canonical paths without symlinks. A mount replaces a default one at the same target.
    mounts: tuple[Mount, ...] = ()
    files: tuple[File, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # Symlinks made in the private home, from inside: path relative to it -> target.
    home_links: Mapping[str, str] = field(default_factory=dict)
    # TCP ports on the sandbox's loopback whose listening sockets are passed out to the supervisor.
    ports: tuple[int, ...] = ()
    # What may still be executed in a named-only session.
    executables: tuple[str, ...] = ()
