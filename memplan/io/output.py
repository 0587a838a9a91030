"""Writes output files whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from memplan.core.errors import MemplanError
from memplan.io.text import STDIN, FilePath, place_of

Content = bytes | Iterable[bytes]


def write_whole(path: FilePath, content: Content) -> None:
    """Replace the file in one step, so that an older one survives any failure."""
    write_all({path: content})


def write_all(files: Mapping[FilePath, Content]) -> None:
    """Write every file or none, so that a new plan never stands beside a stale header.

    Each is written in full beside its place before the first is renamed.
    """
    renames = []
    with ExitStack() as drafts:
        # What is sent down a pipe cannot be taken back, so pipes go last.
        for path in sorted(files, key=_is_stream):
            content = files[path]
            chunks = [content] if isinstance(content, bytes) else content
            with _plain_errors(path):
                if _is_stream(path):
                    with suppress(BrokenPipeError), Path(path).open("wb") as stream:
                        stream.writelines(chunks)
                    continue
                draft, target = drafts.enter_context(_draft(path))
                with draft.open("wb") as stream:
                    stream.writelines(chunks)
                    stream.flush()
                    os.fsync(stream.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
            renames.append((draft, target))
        _rename_all(renames)


def _rename_all(renames: Sequence[tuple[Path, Path]]) -> None:
    """Rename each draft to its target. Ctrl-C takes effect only when all are done."""
    try:
        for draft, target in renames:
            with _plain_errors(target):
                draft.replace(target)
    except KeyboardInterrupt:
        _rename_all([each for each in renames if each[0].exists()])
        raise


def check_outputs(outputs: Iterable[FilePath], inputs: Iterable[object] = ()) -> None:
    """Refuse an output that cannot be written, is named twice, or would replace an input.

    `inputs` is all that the command reads, option files included. Those that are not paths,
    such as a graph or a dict, are skipped.
    """
    taken = {
        _identity(path): "this is the input or an option's file, which would be lost"
        for path in inputs
        if isinstance(path, str | os.PathLike)
    }
    for path in outputs:
        check_writable(path)
        if _is_stream(path):
            continue
        if (file := _identity(path)) in taken:
            raise MemplanError("Write", f"{place_of(path)}: {taken[file]}; choose another name")
        taken[file] = "two outputs would go to this one file"


def _identity(path: FilePath) -> object:
    """Return a value that is equal for all the names of one file, whether or not it exists."""
    try:
        status = os.stat(0 if path == STDIN else path)  # noqa: PTH116 (Path takes no descriptor)
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    except ValueError:
        return path
    return status.st_dev, status.st_ino


def check_writable(path: FilePath) -> None:
    """Fail now, and not after a long solve, if the file cannot be written."""
    with _plain_errors(path):
        if not _is_stream(path):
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
    output: FilePath | Iterable[FilePath], allowed: Collection[str], inputs: Iterable[object] = ()
) -> dict[FilePath, str]:
    """Check that one path or several can be written, and return the extension of each."""
    paths = [output] if isinstance(output, str | os.PathLike) else output
    suffixes = {path: suffix_of(path, allowed) for path in paths}
    check_outputs(suffixes, inputs)
    return suffixes


def _is_stream(path: FilePath) -> bool:
    """Tell a pipe or a device, which must be written to and not replaced."""
    with _plain_errors(path):
        file = Path(path)
        return file.exists() and not file.is_file() and not file.is_dir()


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
    draft = target.with_name(f".memplan-{os.urandom(8).hex()}.tmp")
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
