"""Says how to get a graph from what PyTorch saves, or from a module that is not exported."""

from __future__ import annotations

from typing import NoReturn

from memplan.core.errors import MemplanError
from memplan.core.options import Options


def refuse_file(data: bytes, place: str, options: Options) -> NoReturn:
    """Say how to plan a file that PyTorch saved. Loading one can run code, so the user does it."""
    if b"archive_format" in data[-65536:] or place.lower().endswith(".pt2"):
        refuse(f"{place}: a .pt2 file needs PyTorch to load it", f"load({place!r})")
    refuse(f"{place}: a saved PyTorch module or its weights hold no graph to plan")


def refuse(fault: str, call: str = "export(module, example_inputs)") -> NoReturn:
    """Raise an error that ends with the two lines of Python to run."""
    lines = f"    program = torch.export.{call}\n    result = memplan.solve(program)"
    raise MemplanError("Format", f"{fault}. Run this in Python:\n{lines}")
