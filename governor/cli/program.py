"""The `govern` program: find the command, run it, and report a failure in one way."""

import contextlib
import importlib
import os
import signal
import sys
from typing import Annotated

import typer

from governor.cli import commands
from governor.dispatch import command_names, exit_status, own_arguments
from governor.failures import as_refusal
from governor.streams import STDIO
from policy.errors import Code, Refusal


def dispatch(args: list[str]) -> int:
    _reserve_stdio()
    debug = "--debug" in own_arguments(args)
    if debug:
        args.remove("--debug")
    name = args[0] if args else ""
    try:
        status = _application(name)(args or ["--help"], prog_name="govern", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        status = 128 + signal.SIGINT
    except SystemExit as leaving:
        # typer makes status 1 of a broken pipe, which would read as a command's "no".
        if not isinstance(leaving.__context__, BrokenPipeError):
            raise
        status = 128 + signal.SIGPIPE
    except Exception as error:
        if debug:
            sys.excepthook(type(error), error, error.__traceback__)
        refusal = _usage(error, name) if isinstance(error, typer.TyperException) else as_refusal(error)
        with contextlib.suppress(OSError):
            STDIO.fail(refusal, as_json="--json" in own_arguments(args))
        status = exit_status(name, refusal)
    return int(status)


def _application(name: str) -> typer.Typer:
    app = typer.Typer(
        help="Run coding agents in a sandbox that is attested and checked before anything starts.",
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    names = command_names(commands)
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


def _usage(error: typer.TyperException, name: str) -> Refusal:
    command = getattr(getattr(error, "ctx", None), "command_path", f"govern {name}")
    return Refusal(Code.USAGE, error.format_message(), hint=f"see `{command} --help`")


def _reserve_stdio() -> None:
    """Fill closed standard descriptors, so that a key or the ledger is never opened as one."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
