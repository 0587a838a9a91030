"""PyTorch's programs as graphs, and its memory snapshots as problems.

Importing this package does not import `torch`.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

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
