"""The directory that a session works in."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    """Canonical paths. The git directories are None unless `.git` was shown to belong to this work tree."""

    root: Path
    git_dir: Path | None = None
    common_dir: Path | None = None
