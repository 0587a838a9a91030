"""PyTorch's programs as graphs, and its memory snapshots as problems.

Importing this package does not import `torch`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NoReturn

from memplan.core.errors import MemplanError

if TYPE_CHECKING:
    from memplan.core.options import Options
    from memplan.graph import Graph


def is_pytorch(source: object) -> bool:
    """Tell whether an object is a PyTorch module or an exported program."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module | torch.export.ExportedProgram)


def read_program(source: Any, options: Options) -> Graph:
    """Read an `ExportedProgram` or a traced `GraphModule`. Some sizes may stay unknown here."""
    from memplan.frontends.pytorch.program import TorchProgram

    return TorchProgram(source).draft(options)


def refuse_file(data: bytes, place: str, options: Options) -> NoReturn:
    """Say how to plan a file that PyTorch saved. Loading one can run code, so the user does it."""
    if b"archive_format" in data[-65536:] or place.lower().endswith(".pt2"):
        refuse(f"{place}: a .pt2 file needs PyTorch to load it", f"load({place!r})")
    refuse(f"{place}: a saved PyTorch module or its weights hold no graph to plan")


def refuse(fault: str, call: str = "export(module, example_inputs)") -> NoReturn:
    """Raise an error that ends with the two lines of Python to run."""
    lines = f"    program = torch.export.{call}\n    result = memplan.solve(program)"
    raise MemplanError("Format", f"{fault}. Run this in Python:\n{lines}")
