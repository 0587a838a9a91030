import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import memplan

ROOT = Path(memplan.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


def test_no_files_import_each_other_in_a_circle():
    """Deferred and typing imports count too. A circle raises an error that names its files."""
    graph = {name: MODULES.keys() & set(imported_by(path)) for name, path in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_class_name_is_used_for_two_things():
    bodies = (ast.parse(path.read_text()).body for path in MODULES.values())
    names = Counter(node.name for body in bodies for node in body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
