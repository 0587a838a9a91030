"""`memplan.solve`, which takes any input to a verified plan.

The way of an input, which `memplan solve` shares:

1. `loading` checks the options, and `formats` finds the reader: a `Problem` or a `Graph` results.
2. A problem goes to `core.solve`, which applies the options, runs `core.solvers` and verifies.
3. A graph goes to `graph.planning.solving`, which hands those solvers one problem for each order
   and set of aliases. It asks a model's `graph.runtime` whether the plan runs, and verifies.
4. `exporting` writes the result.
"""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import Unpack

from memplan.core.errors import MemplanError
from memplan.core.options import SolveOptions
from memplan.core.problem import Problem
from memplan.core.result import ProgressCallback, Result
from memplan.core.solve import solve_buffers
from memplan.core.units import quote
from memplan.exporting import notebook_picture
from memplan.io.output import check_outputs, write_all
from memplan.io.text import FilePath
from memplan.loading import Loaded, Source, option_files, read_source


def solve(
    source: Source,
    *,
    format: str | None = None,
    on_progress: ProgressCallback | None = None,
    largest: str | None = None,
    proof: FilePath | bool | None = None,
    **options: Unpack[SolveOptions],
) -> Result:
    """Find the plan with the least peak, and verify it.

    Args:
        source: A `Problem`, a `Graph`, or anything that `load` takes.
        format: What the input is, if its name and keys do not say.
        on_progress: Called with the best peak and the bound so far, whenever one changes.
        largest: Plan for the greatest value of this dimension that fits the capacities.
        proof: With `True`, `result.proof` is a certificate if one is found. A path also saves it.
        **options: Named as the flags are, such as `time_limit=5` or `capacity="256KiB"`.

    Returns:
        The status, the plan and the bound. An infeasible problem is a result too.

    Raises:
        MemplanError: If the input or an option is bad.
    """
    loaded = Loaded(*read_source(source, options, format))
    path = None if isinstance(proof, bool) else proof
    if path is not None:
        if not isinstance(path, str | os.PathLike):
            raise MemplanError("Option", f"proof is True or a path, not {quote(path)}")
        check_outputs([path], [source, *option_files(options)])
    loaded, result = solve_loaded(loaded, largest, on_progress)
    if proof:
        from memplan.proofs.proving import proof_file, with_proof

        result = with_proof(loaded.prepared, result)
        write_all(proof_file(result, path))
    if result.peak is None:
        return result
    return replace(
        result, _picture=partial(notebook_picture, loaded.source, loaded.options, result.plan)
    )


def solve_loaded(
    loaded: Loaded, largest: str | None, on_progress: ProgressCallback | None
) -> tuple[Loaded, Result]:
    """Return the result, and the input that it is for: with `largest`, that has its value."""
    if largest is not None:
        from memplan.graph.planning.largest import solve_largest

        prepared, result = solve_largest(loaded.prepared, largest, on_progress)
        return Loaded.of(prepared), result
    if isinstance(loaded.source, Problem):
        return loaded, solve_buffers(loaded.source, loaded.options, on_progress)
    from memplan.graph.planning.solving import solve_prepared

    return loaded, solve_prepared(loaded.prepared, on_progress)
