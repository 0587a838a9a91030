"""The errors that memplan raises."""

from __future__ import annotations


class MemplanError(Exception):
    """Bad input or usage. `code` is stable; `message` names the place and the item."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class InternalError(RuntimeError):
    """A fault in memplan itself, such as a proof that contradicts a verified plan."""


class MemplanWarning(UserWarning):
    """The input was read, but probably does not say what its author meant."""
