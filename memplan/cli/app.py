"""Finding the commands, running one, and turning what goes wrong into a message and a code."""

from __future__ import annotations

import gc
import importlib
import itertools
import logging
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

import memplan
from memplan.cli import commands, console
from memplan.core.errors import MemplanError, MemplanWarning

_log = logging.getLogger(__name__)

_FIRST_IN_HELP = (
    "arena",
    "shrink",
    "compile",
    "solve",
    "schedule",
    "verify",
    "explain",
    "compare",
    "diff",
    "export",
    "convert",
)
_EXAMPLES = (
    "memplan arena model.tflite --target cortex-m7",
    "memplan solve model.tflite -o planned.tflite",
    "memplan solve lifetimes.csv --capacity 256KiB -o plan.json -o plan.h",
    "memplan verify lifetimes.csv plan.json",
)


def main() -> NoReturn:
    _hasten_start()
    console.prepare_streams()
    if os.environ.get("MEMPLAN_DEBUG"):
        logging.basicConfig(format="%(relativeCreated)7d ms  %(name)s: %(message)s")
        logging.getLogger("memplan").setLevel(logging.DEBUG)
    args = sys.argv[1:]
    try:
        code = run(args)
    except KeyboardInterrupt:
        code = console.INTERRUPTED
    except Exception as error:  # Python's own exit code, 1, would mean "infeasible".
        _log.debug("internal error", exc_info=True)
        message = f"a fault in memplan itself: {error!r}; MEMPLAN_DEBUG=1 shows where"
        console.report("Internal", message, as_json=_wants_json(args))
        code = console.INTERNAL_ERROR
    console.drop_unwritable_output()
    gc.freeze()  # spares a last collection of everything
    sys.exit(code)


def run(args: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    as_json = _wants_json(args)
    held: list[str] = []  # With --json, an error is one document, so warnings wait for the end.
    show_warning = held.append if as_json else console.warn
    with warnings.catch_warnings():
        warnings.simplefilter("default", MemplanWarning)
        warnings.showwarning = lambda message, *_, **__: show_warning(str(message))
        try:
            code = _dispatch(args)
            console.flush()
        except MemplanError as error:
            console.report(error.code, error.message, as_json=as_json, warnings=held)
            return console.FAILED if error.code == "CannotRun" else console.BAD_INPUT
    for message in held:
        console.report("Warning", message, as_json=True)
    return code


def build_app(only: str | None = None) -> typer.Typer:
    """The application. If `only` names a command, the others are not loaded."""
    app = typer.Typer(
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(epilog=_epilog(_EXAMPLES))(_memplan)
    found = [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]
    for name in [only] if only in found else dict.fromkeys([*_FIRST_IN_HELP, *found]):
        if name in found:
            module = importlib.import_module(f"{commands.__name__}.{name}".replace("-", "_"))
            summary = (module.command.__doc__ or "").partition("\n")[0]
            app.command(name, short_help=summary, epilog=_epilog(module.EXAMPLES))(module.command)
    return app


def _hasten_start() -> None:
    """Settings that suit a short process of memplan's own, and that a library must not make."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # no linear algebra, so no threads for it
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # finding them reads every package
    gc.set_threshold(1_000_000)  # imports and readers make many objects, and few cycles


def _dispatch(args: Sequence[str]) -> int:
    command = typer.main.get_command(build_app(args[0] if args else None))
    try:
        code = command.main(list(args) or ["--help"], "memplan", standalone_mode=False)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        name = "memplan" if context is None else context.command_path
        raise MemplanError("Usage", f"{error.format_message()} (see '{name} --help')") from None
    except SystemExit:  # Typer ends so when the pipe that takes its help is closed
        return console.OK
    except MemoryError:
        raise MemplanError("Memory", "there is not enough memory for this input") from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise MemplanError("System", f"{place}{error.strerror or error}") from None
    return int(code or console.OK)


def _wants_json(args: Sequence[str]) -> bool:
    """Read before the parser runs, as its own errors are JSON too."""
    return "--json" in itertools.takewhile(lambda arg: arg != "--", args)


def _epilog(examples: Sequence[str]) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in examples)  # \b: do not rewrap


def _print_version(asked: bool) -> None:
    if asked:
        console.say(f"memplan {memplan.__version__}")
        console.finish(console.OK)


def _memplan(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Plan memory offline: a bank and an offset for each buffer, with the least peak."""
