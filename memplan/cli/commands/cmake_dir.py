"""`memplan cmake-dir`."""

from __future__ import annotations

from pathlib import Path

from memplan.cli import console, options

EXAMPLES = ['cmake -B build -Dmemplan_DIR="$(memplan cmake-dir)"']


def command(as_json: options.Json = False) -> None:
    """Print the folder of memplan's CMake package.

    With `find_package(memplan)`, a build gains `memplan_add_model`, which shrinks, plans or
    compiles a TFLite model at build time.
    """
    from memplan.tflite import firmware

    folder = Path(firmware.__file__).with_name("cmake").as_posix()
    if as_json:
        console.print_json({"cmake_dir": folder})
    else:
        console.say(folder)
