"""The arguments and flags that commands share. The library checks their values."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Input = Annotated[
    str,
    typer.Argument(
        metavar="INPUT",
        help="A .csv, .json, .tflite or .onnx file, or - for standard input.",
    ),
]
Format = Annotated[
    str | None,
    typer.Option(
        "--format", metavar="KIND", help="What the input is, if its name and keys do not say."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print results and errors as JSON.")]
Prefix = Annotated[
    str | None,
    typer.Option(
        "--prefix", metavar="NAME", help="Starts every name in a header. memplan unless given."
    ),
]
Flags = dict[str, Any]
"""The shared flags that were typed, as keywords for the library."""


def output(text: str) -> Any:
    """The `-o` flag, for use in `Annotated`."""
    return typer.Option("-o", "--output", metavar="FILE", readable=False, help=text)


def own_flag(name: str, text: str, metavar: str | None = None) -> Any:
    """A command's own flag, for use in `Annotated`."""
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def _flag(name: str, kind: Any, metavar: str | None, text: str) -> inspect.Parameter:
    option = typer.Option(
        f"--{name.replace('_', '-')}", metavar=metavar, help=text, case_sensitive=False
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, option],
    )


def _group(**flags: tuple[Any, str | None, str]) -> dict[str, inspect.Parameter]:
    return {name: _flag(name, *described) for name, described in flags.items()}


BUDGET = _group(
    time_limit=(float, "SECONDS", "Wall clock for the solve. 10 unless --work-limit is given."),
    work_limit=(int, "N", "A budget that ignores the clock; a unit is about a millisecond."),
    seed=(int, "N", "The seed of the search. 0 unless given."),
    workers=(int, "N", "How many threads to use."),
    solver=(Literal["auto", "greedy", "search", "cpsat"], None, "The engine; auto uses them all."),
    fit=(bool, None, "Stop at the first plan that fits the capacities."),
)
MODEL = _group(
    target=(
        str,
        "NAME",
        "The chip that runs a TFLite model, such as cortex-m7 or esp32-s3; see docs/targets.md.",
    ),
    dim=(list[str], "NAME=N", "The value of a named dimension. May be repeated."),
    size=(list[str], "TENSOR=SIZE", "The most that a tensor can need. May be repeated."),
    scratch=(Path, "FILE", "JSON from a step's id to its scratch sizes."),
)
SHAPING = (
    _group(
        capacity=(
            str,
            "SIZE",
            "The room that there is, such as 4096, 0x1000 or 256KiB. For a TFLite model, it is that"
            " of the whole arena.",
        ),
        bank=(list[str], "ID=SIZE", "Set a bank's capacity, or add a bank. May be repeated."),
        objective=(
            Literal["spill", "total", "traffic"],
            None,
            "What to minimise. spill, the default: the last bank's peak, then the one before it."
            " total: the sum of weight x peak. traffic: the sum of bytes x accesses x cost.",
        ),
        bank_cost=(
            list[str],
            "ID=N",
            "What a byte moved costs in a bank, for traffic. May be repeated.",
        ),
        alignment=(str, "N", "Align every buffer to N, besides its own alignment."),
        offsets=(
            Literal["pin", "hint", "ignore"],
            None,
            "What offsets in the input mean. pin unless given.",
        ),
        upper=(
            Literal["exclusive", "inclusive"],
            None,
            "Whether a lifetime in a CSV file includes its upper. exclusive unless given.",
        ),
        device=(int, "N", "Which device of a memory snapshot to plan."),
        constraints=(
            Path,
            "FILE",
            "JSON from an id or a glob to banks, alignment, fixed_bank, fixed_offset, retain,"
            " accesses or rules between buffers.",
        ),
        keep_inputs=(bool, None, "Never overwrite the graph's inputs."),
        reuse_inputs=(bool, None, "Free even the inputs that a TFLite model leaves intact."),
        weights=(str, "BANK", "Plan the constants too, in this bank."),
    )
    | MODEL
    | _group(
        reorder=(bool, None, "Choose the order of the steps."),
        in_place=(bool, None, "Find a model's views and in-place operators."),
        share_repeats=(bool, None, "Give repeated runs of steps the same offsets."),
    )
)


def without(group: Mapping[str, inspect.Parameter], *names: str) -> dict[str, inspect.Parameter]:
    return {name: flag for name, flag in group.items() if name not in names}


def shared(
    *groups: Mapping[str, inspect.Parameter],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these flags. It receives those that were typed as its parameter `flags`."""
    added = {name: flag for group in groups for name, flag in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in added}
            typed = {name: value for name, value in values.items() if _was_typed(value)}
            command(flags=typed, **arguments)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name != "flags"]
        parameters += added.values()
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def _was_typed(value: object) -> bool:
    return value is not None and value is not False and value != []
