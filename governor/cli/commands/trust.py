"""`govern trust`"""

import typer
from msgspec.structs import asdict, replace

from governor.cli.locating import locate
from governor.cli.options import Json, WorkspaceDir, Yes, confirm
from governor.configuration import Reading
from governor.streams import STDIO
from governor.trusting import pin, review
from policy.text import visible

app = typer.Typer()


@app.command()
def trust(workspace: WorkspaceDir = None, yes: Yes = False, as_json: Json = False) -> None:
    """Review what govern.toml would gain, and let it.

    \b
    Example:
      govern init && govern trust
    """
    places, found = locate(workspace)
    reading = Reading(places, found)
    seen = review(reading)
    sections = {
        "It would gain": seen.gains,
        "Since it was last trusted": seen.changes,
        "Mind that": seen.warnings,
    }
    # With --json, stdout is for the one object, but a person must still see what they are asked about.
    tell = STDIO.warn if as_json else STDIO.say
    if not seen.trusted:
        tell(visible(str(reading.file)))
        for heading, lines in sections.items():
            if lines:
                tell("\n  ".join([f"{heading}:", *map(visible, lines)]))
        confirm("Trust it?", yes)
        pin(places, found, reading)
    if as_json:
        STDIO.json(asdict(replace(seen, trusted=True)))
    else:
        STDIO.say(f"trusted at {seen.digest}")
