"""The `govern` program: find the command, run it, and report a failure in one way."""

import contextlib
import importlib
import os
import signal
import sys
from typing import Annotated

import typer

from governor.cli import commands
from governor.failures import as_refusal
from governor.streams import STDIO
from policy.errors import REFUSED, Code, Refusal

# These pass a program's own exit status on, so 2 would be ambiguous.
_RUNNERS = ("run", "exec", "request")


def main() -> None:
    _reserve_stdio()
    args = sys.argv[1:]
    debug = "--debug" in _own(args)
    if debug:
        args.remove("--debug")
    name = args[0] if args else ""
    try:
        status = _application(name)(args or ["--help"], prog_name="govern", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except Exception as error:
        if debug:
            sys.excepthook(type(error), error, error.__traceback__)
        refusal = _usage(error, name) if isinstance(error, typer.TyperException) else as_refusal(error)
        with contextlib.suppress(OSError):
            STDIO.fail(refusal, as_json="--json" in _own(args))
        status = refusal.exit_code
        if refusal.code is Code.USAGE:
            status = REFUSED if name in _RUNNERS else 2
    sys.exit(status)


def _application(name: str) -> typer.Typer:
    app = typer.Typer(
        help="Run coding agents in a sandbox that is attested and checked before anything starts.",
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    files = sorted(os.listdir(commands.__path__[0]))
    names = [file.removesuffix(".py") for file in files if file.endswith(".py") and file[0] != "_"]
    # Importing one command instead of all of them is much of a cold start.
    for module in [name] if name in names else names:
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module}").app)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        STDIO.say(f"govern {version('govern')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Print a traceback with a failure.")] = False,
) -> None:
    pass


def _own(args: list[str]) -> list[str]:
    """The arguments that are ours rather than the program's."""
    if "--" in args:
        return args[: args.index("--")]
    if "run" in args[:2]:
        return args[: next((i for i, arg in enumerate(args) if arg != "run" and arg[:1] != "-"), len(args))]
    return args


def _usage(error: typer.TyperException, name: str) -> Refusal:
    command = getattr(getattr(error, "ctx", None), "command_path", f"govern {name}")
    return Refusal(Code.USAGE, error.format_message(), hint=f"see `{command} --help`")


def _reserve_stdio() -> None:
    """Fill closed standard descriptors, so that a key or the ledger is never opened as one."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
