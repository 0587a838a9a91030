"""Every target by its name, and the rule that each case must keep."""

import random
import warnings

from memplan import MemplanError, MemplanWarning
from tests.fuzz.boundary import engines, kernel
from tests.fuzz.readers import READERS

TARGETS = {**READERS, "kernel": kernel, "engines": engines}


def run_case(target, seed, folder):
    """Whether the case was accepted. Anything but a refusal is raised, other warnings too."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # as from an overflow in NumPy
        warnings.simplefilter("ignore", MemplanWarning)
        try:
            TARGETS[target](random.Random(seed), folder)
        except MemplanError as error:
            assert error.code and error.message
            return False
    return True
