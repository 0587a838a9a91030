"""The command line."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from memplan.cli import app
    except KeyboardInterrupt:  # loading takes long enough for a Ctrl-C to land in it
        sys.exit(130)
    app.main()
