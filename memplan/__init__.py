"""An offline memory planner. `__init__.pyi` lists the public names; subpackages are internal."""

import lazy_loader

__version__ = "0.2.0"

# Each name is imported on first use, so that `memplan --version` and `--help` start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
