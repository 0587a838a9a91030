"""`memplan schema`."""

from __future__ import annotations

from typing import Annotated

import typer

from memplan.cli import console, options

EXAMPLES = ["memplan schema", "memplan schema problem > problem.schema.json"]


def command(
    kind: Annotated[
        str | None,
        typer.Argument(metavar="[KIND]", help="Such as problem, graph, trace or result."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print the JSON Schema of one kind of file, or list the kinds."""
    from memplan.cli.schemas import SCHEMA_KINDS, json_schema

    if kind is not None:
        console.print_json(json_schema(kind.lower()))
    elif as_json:
        console.print_json({"kinds": list(SCHEMA_KINDS)})
    else:
        console.say("\n".join(SCHEMA_KINDS))
