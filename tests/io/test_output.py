import errno
import os
import stat
from pathlib import Path

import pytest

from memplan.io.output import check_outputs, check_writable, write_all, write_whole
from tests.io.reading import refused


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


@pytest.fixture
def older(tmp_path):
    paths = [tmp_path / "plan.json", tmp_path / "plan.h"]
    for path in paths:
        path.write_bytes(b"old")
    return paths


def contents(folder):
    return [path.read_bytes() for path in folder.iterdir()]


def test_if_the_last_of_several_files_fails_none_is_replaced(tmp_path, older):
    plan, header = older
    full = OSError(errno.ENOSPC, "No space left on device")
    assert "plan.h: cannot be" in refused(write_all, {plan: b"new", header: failing(full)})
    with pytest.raises(KeyboardInterrupt):
        write_all({tmp_path / "new.svg": b"", plan: b"new", header: failing(KeyboardInterrupt())})
    assert contents(tmp_path) == [b"old", b"old"]


def test_ctrl_c_between_two_renames_replaces_both_files(tmp_path, older, monkeypatch):
    replace = Path.replace

    def interrupted(draft, target):
        replace(draft, target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_all(dict.fromkeys(older, b"new"))
    assert contents(tmp_path) == [b"new", b"new"]


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_may_not_be_an_input_or_another_output_under_any_name(tmp_path, older, link):
    plan, header = older
    other = tmp_path / "other.json"
    link(other, plan)
    assert "would be lost" in refused(check_outputs, [header, other], [{}, None, str(plan)])
    assert "two outputs" in refused(check_outputs, [plan, other])
    assert "two outputs" in refused(check_outputs, [tmp_path / "a.h", f"{tmp_path}/./a.h"])
    check_outputs([header, tmp_path / "a.h"], [plan, "missing.json", "-", "a\0"])
