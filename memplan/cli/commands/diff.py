"""`memplan diff`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memplan.cli import console, options
from memplan.errors import MemplanError

if TYPE_CHECKING:
    from memplan.analysis.diff import Diff

EXAMPLES = [
    "memplan diff old.json new.json",
    "memplan diff old.json new.json --max-growth 4KiB",
    "memplan diff old.json new.json --max-growth 2% -o comment.md",
]


def command(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="A plan, as .json or .csv.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The plan to compare with it.")],
    max_growth: Annotated[
        str | None,
        typer.Option(
            metavar="N", help="The most that each bank's peak may grow, such as 0, 4KiB or 2.5%."
        ),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many changes to list.")] = 20,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")
    ] = False,
    outputs: Annotated[
        list[Path] | None,
        options.output("Write the changes as .md or .json. May be repeated."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Say what changed between two plans.

    Exits 1 if a bank grows by more than --max-growth.
    """
    from memplan.api.diff import diff
    from memplan.report.diff_text import diff_markdown
    from memplan.study.documents import to_json

    if markdown and as_json:
        raise MemplanError("Option", "give --markdown or --json, not both; -o writes the other")
    for path in outputs or ():
        options.protect_input(before, path)
        options.protect_input(after, path)
    found = diff(before, after, max_growth=max_growth, output=outputs or (), top=top)
    if as_json:
        console.write(to_json(found))
    elif markdown:
        console.write(diff_markdown(found, top))
    else:
        _show(found, top)
    console.finish(console.OK if found.passed else console.FAILED)


def _show(found: Diff, top: int) -> None:
    from memplan.cli.tables import show_table
    from memplan.report import diff_text

    console.show(*console.cells(diff_text.verdict(found)))
    show_table(*diff_text.bank_table(found))
    console.say(f"\n{diff_text.change_counts(found)}")
    changes = [diff_text.change_cells(change) for change in found.changes[:top]]
    show_table(diff_text.CHANGE_HEADERS, changes, left=3, total=len(found.changes))
