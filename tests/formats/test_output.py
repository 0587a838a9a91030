import errno
import os
import stat

import pytest

from memplan.formats.output import check_writable, write_whole
from tests.formats.reading import refused


def failing(error):
    yield b"half"
    raise error


def test_an_older_file_survives_any_failure(tmp_path):
    path = tmp_path / "plan.json"
    path.write_bytes(b"old")
    full = OSError(errno.ENOSPC, "No space left on device")
    assert refused(write_whole, path, failing(full)).endswith("written: No space left on device")
    with pytest.raises(KeyboardInterrupt):
        write_whole(path, failing(KeyboardInterrupt()))
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_its_targets_mode_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write_whole(link, [b"n", b"ew"])
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "plan.json"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"plan")
        assert reader.read() == b"plan"


def test_checking_leaves_nothing_behind(tmp_path):
    check_writable(tmp_path / "plan.json")
    assert "it is a folder" in refused(check_writable, tmp_path)
    assert "folder does not exist" in refused(check_writable, tmp_path / "no" / "plan.json")
    assert "too long" in refused(check_writable, tmp_path / ("x" * 300))
    assert not list(tmp_path.iterdir())
