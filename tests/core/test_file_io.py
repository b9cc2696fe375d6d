import os

import pytest

import likelier as lk
from likelier.core.file_io import (
    check_output_is_not_input,
    read_bytes,
    write_atomically,
    write_bytes,
)


def write_text(path, text, error=None):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)
        if error:
            raise error


def test_an_interruption_leaves_the_old_file_and_no_temporary_file(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt):
        write_text(tmp_path / "file", "new", KeyboardInterrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_is_followed_and_a_private_file_stays_private(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    write_text(link, "new")
    assert link.is_symlink()
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    "name", [".", "no/directory", "x" * 1000], ids=["directory", "absent", "long"]
)
def test_a_path_that_cannot_be_written_is_a_file_error(tmp_path, name):
    with pytest.raises(lk.FileError, match="Cannot write"):
        write_text(tmp_path / name, "new")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["file", "file.gz"])
def test_the_size_limit_is_inclusive_and_applies_after_decompression(tmp_path, name):
    write_bytes(tmp_path / name, [bytes(600), bytes(400)], max_bytes=1000)
    assert read_bytes(tmp_path / name, max_bytes=1000) == bytes(1000)
    with pytest.raises(lk.LimitError, match="999 bytes"):
        read_bytes(tmp_path / name, max_bytes=999)


def test_an_output_that_is_an_input_under_another_name_is_rejected(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "other").touch()
    os.link(tmp_path / "input", tmp_path / "output")
    check_output_is_not_input(tmp_path / "output", [tmp_path / "other"])
    with pytest.raises(lk.FileError, match="also the input"):
        check_output_is_not_input(tmp_path / "output", [tmp_path / "other", tmp_path / "input"])
