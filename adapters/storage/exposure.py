"""Which host directories a sandbox has ever been able to write. What is found there is not believed."""

from collections.abc import Iterable
from pathlib import Path

from adapters.storage.files import write_atomically
from adapters.storage.places import Places, path_key


def mark_writable(places: Places, roots: Iterable[str]) -> None:
    for root in roots:
        marker = _marker(places, Path(root))
        if not marker.exists():
            write_atomically(marker, bytes(Path(root)) + b"\n")


def was_writable(places: Places, directory: str) -> bool:
    path = Path(directory)
    return any(_marker(places, root).exists() for root in (path, *path.parents))


def _marker(places: Places, root: Path) -> Path:
    return places.state / "writable" / path_key(root)
