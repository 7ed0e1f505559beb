"""The directory that a session works in."""

from pathlib import Path

from msgspec import Struct


class Workspace(Struct, frozen=True):
    """Canonical paths. The git directories are None unless `.git` was shown to belong to this work tree."""

    root: Path
    git_dir: Path | None = None
    common_dir: Path | None = None
