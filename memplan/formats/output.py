"""Writes output files whole or not at all."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memplan.errors import MemplanError
from memplan.formats.text import FilePath, place_of


def write_whole(path: FilePath, content: bytes | Iterable[bytes]) -> None:
    """Replace the file in one step, so that an older one survives any failure."""
    chunks = [content] if isinstance(content, bytes) else content
    with _plain_errors(path):
        if _is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                stream.writelines(chunks)
            return
        with _draft(path) as (draft, target):
            with draft.open("wb") as stream:
                stream.writelines(chunks)
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def check_writable(path: FilePath) -> None:
    """Fail now, and not after a long solve, if the file cannot be written."""
    with _plain_errors(path):
        if not _is_stream(Path(path)):
            with _draft(path):
                pass


def suffix_of(path: FilePath, allowed: Collection[str]) -> str:
    """Return the extension in lower case, or refuse one that is not allowed."""
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        kinds = ", ".join(allowed)
        raise MemplanError("Format", f"{place_of(path)}: the name must end in one of {kinds}")
    return suffix


def checked_outputs(
    output: FilePath | Iterable[FilePath], allowed: Collection[str]
) -> dict[FilePath, str]:
    """Check that one path or several can be written, and return the extension of each."""
    paths = [output] if isinstance(output, str | os.PathLike) else output
    suffixes = {path: suffix_of(path, allowed) for path in paths}
    for path in suffixes:
        check_writable(path)
    return suffixes


def _is_stream(path: Path) -> bool:
    """Tell a pipe or a device, which must be written to and not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def _draft(path: FilePath) -> Iterator[tuple[Path, Path]]:
    """Yield an empty file beside the target, and the target with its links followed."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise OSError(errno.EISDIR, "it is a folder")
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    # Not tempfile, whose files ignore the user's umask.
    draft = target.with_name(f".memplan-{secrets.token_hex(8)}.tmp")
    draft.touch(exist_ok=False)
    try:
        yield draft, target
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _plain_errors(path: FilePath) -> Iterator[None]:
    if "\0" in os.fspath(path):
        raise MemplanError("Write", f"{place_of(path)}: not a file name")
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise MemplanError("Write", f"{place_of(path)}: cannot be written: {reason}") from None
