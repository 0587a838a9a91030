"""What programs and scripts rely on. `public.txt` pins the names that the manual shows."""

import ast
import dataclasses
import inspect
from pathlib import Path

import typer

import memplan
import memplan.executorch
from memplan.cli.app import build_app
from memplan.core.options import Options, SolveOptions

PINNED = set(Path(__file__).with_name("public.txt").read_text().splitlines())
BUILT_BY_USERS = {"Alias", "Bank", "Graph", "MemplanError", "Port", "Step", "Tensor"}


def signature(function):
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    return whole.replace(parameters=bare, return_annotation=whole.empty)


def names():
    for name in memplan.__all__:
        item = getattr(memplan, name)
        called = inspect.isfunction(item) or name in BUILT_BY_USERS
        yield f"name {name}{signature(item) if called else ''}"
    for name in memplan.executorch.__all__:
        yield f"name executorch.{name}{signature(getattr(memplan.executorch, name))}"


def members():
    for name in memplan.__all__:
        if inspect.isclass(kind := getattr(memplan, name)):
            fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
            for member in {*vars(kind), *(field.name for field in fields)}:
                item = getattr(kind, member, None)
                called = inspect.isfunction(item) or inspect.ismethod(item)
                yield f"member {name}.{member}{signature(item) if called else ''}"


def keywords():
    for name in SolveOptions.__annotations__:
        yield f"keyword {name}={getattr(Options(), name)!r}"


def commands():
    app = typer.main.get_command(build_app())
    for name, command in {"memplan": app, **app.commands}.items():
        words = [word for each in command.params for word in (*each.opts, *each.secondary_opts)]
        yield " ".join(["command", name, *(word.upper() for word in words if word[0] != "-")])
        yield from (f"command {name} {word}" for word in words if word[0] == "-")


def pinned(kind):
    return {line for line in PINNED if line.startswith(f"{kind} ")}


def test_the_names_and_their_signatures():
    assert set(names()) == pinned("name")


def test_the_members_of_the_classes():
    """Members that are not pinned are internal."""
    assert pinned("member") - set(members()) == set()


def test_the_options_and_their_defaults():
    assert set(keywords()) == pinned("keyword")


def test_the_commands_and_their_flags():
    assert set(commands()) == pinned("command")


def test_type_checkers_see_the_names_that_python_does():
    stub = ast.parse(Path(memplan.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    seen = [alias.asname for node in imports for alias in node.names]
    assert sorted(seen) == sorted(memplan.__all__) == dir(memplan)
