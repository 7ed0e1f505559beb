"""`govern gc`"""

from typing import Annotated

import typer
from msgspec.structs import asdict

from adapters.storage.places import Places
from governor.cli.options import Json
from governor.gc import collect_garbage
from governor.streams import STDIO

app = typer.Typer()


@app.command()
def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    as_json: Json = False,
) -> None:
    """Remove old output. What goes is past output.max_age or output.quota.

    \b
    Example:
      govern gc --dry-run
    """
    done = collect_garbage(Places.from_environment(), dry_run=dry_run)
    if as_json:
        STDIO.json({"dry_run": dry_run, **asdict(done)})
        return
    held = f", of which running sessions hold {done.held_bytes:,}" if done.held_bytes else ""
    STDIO.say(
        f"{'Would remove' if dry_run else 'Removed'} {done.removed} of {done.removed + done.kept} outputs "
        f"({done.removed_bytes:,} bytes). That leaves {done.kept_bytes:,} bytes{held}."
    )
