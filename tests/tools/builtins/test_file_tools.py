import os
import re

import PIL.Image
import pytest

from nbagent.tools.builtins import files, make
from tests.support.tool_use import use


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "work"
    (root / "sub").mkdir(parents=True)
    (root / "a.txt").write_text("one\nTwo\n")
    (root / "sub/b.csv").write_text("two,three\n")
    (root / ".env").write_text("two secret")
    (tmp_path / "work-other").mkdir()
    (tmp_path / "work-other/secret.txt").write_text("two secret")
    (root / "out").symlink_to(tmp_path / "work-other")
    (root / "link.txt").symlink_to(tmp_path / "work-other/secret.txt")
    (root / "dangling").symlink_to(tmp_path / "work-other/new.txt")
    (root / "alias").symlink_to(root / ".env")
    (root / "loop").symlink_to(root / "loop")
    return root


@pytest.fixture
def kit(root):
    return files(root, approve=False)


def test_listing_and_searching_show_only_what_may_be_read(kit):
    assert use(kit, "list_files").output == "a.txt (8 bytes)\nsub/"
    assert use(kit, "list_files", pattern="**/*.csv").output == "sub/b.csv (10 bytes)"
    assert use(kit, "search_files", text="two").output == "a.txt:2: Two\nsub/b.csv:1: two,three"
    assert use(kit, "search_files", text="^o.e$", regex=True, path="a.txt").output == "a.txt:1: one"


@pytest.mark.parametrize(
    "path",
    [
        "../work-other/secret.txt",
        "sub/../../work-other/secret.txt",
        "{parent}/work-other/secret.txt",
        "out/secret.txt",
        "out/new/deep.txt",
        "link.txt",
        "dangling",
        "loop/../link.txt",
        ".env",
        "alias",
    ],
)
def test_no_tool_reaches_outside_the_folder_or_a_hidden_file(kit, root, path):
    calls = {
        "read_file": {},
        "list_files": {},
        "search_files": {"text": "two"},
        "write_file": {"content": "x"},
        "edit_file": {"old": "two", "new": "x"},
    }
    for name, args in calls.items():
        record = use(kit, name, path=path.format(parent=root.parent), **args)
        assert record.is_error
        assert re.search("is outside the folder|is hidden", record.output)
    assert os.listdir(root.parent / "work-other") == ["secret.txt"]
    assert (root / "link.txt").read_text() == (root / ".env").read_text() == "two secret"


def test_options_allow_hidden_files_and_take_away_writing(root):
    kit = files(root, hidden=True, read_only=True)
    assert use(kit, "read_file", path=".env").output == "two secret"
    assert [tool.name for tool in kit] == ["read_file", "list_files", "search_files"]


def test_the_folder_stays_put_when_the_process_moves(root, monkeypatch):
    monkeypatch.chdir(root)
    tool = make("read_file")
    monkeypatch.chdir(root.parent)
    assert use(tool, "read_file", path="a.txt").output == "one\nTwo"


def test_a_long_file_is_read_whole_by_following_its_pages(kit, root):
    lines = [f"line {number}" for number in range(4000)]
    (root / "long.txt").write_text("\n".join(lines))
    read, start = [], 1
    while start:
        page, _, more = use(kit, "read_file", path="long.txt", start_line=start).output.partition("\n… [")
        read += page.split("\n")
        start = more and int(re.search(r"\d+", more)[0])
    assert read == lines


def test_a_very_long_line_is_cut_for_reading_but_searched_to_its_end(kit, root):
    (root / "wide.txt").write_text("x" * 100_000 + "needle\n")
    assert use(kit, "read_file", path="wide.txt").output.endswith("x… [88,006 characters cut]")
    assert use(kit, "search_files", text="needle").output.endswith("xneedle")


def test_a_picture_is_attached_and_other_things_are_refused(kit, root):
    PIL.Image.new("RGB", (2, 2)).save(root / "dot.png")
    (root / "data.bin").write_bytes(b"\0\1")
    os.mkfifo(root / "pipe")
    assert len(use(kit, "read_file", path="dot.png").images) == 1
    for path, reason in {
        "data.bin": "not text",
        "pipe": "not a file",
        "no": "no file",
        "a\0": "not a valid",
    }.items():
        assert reason in use(kit, "read_file", path=path).output


def test_writing_makes_folders_and_keeps_a_files_mode(kit, root):
    (root / "a.txt").chmod(0o750)
    assert use(kit, "write_file", path="new/c.txt", content="é").output == "Created new/c.txt."
    assert use(kit, "write_file", path="a.txt", content="x").output == "Replaced a.txt."
    assert (root / "new/c.txt").read_bytes() == "é".encode()
    assert (root / "a.txt").stat().st_mode & 0o777 == 0o750
    assert os.listdir(root / "new") == ["c.txt"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_windows_file_reads_clean_and_an_edit_keeps_its_form(kit, root, encoding):
    (root / "w.txt").write_bytes("café\r\nb\r\nc\r\n".encode(encoding))
    assert use(kit, "read_file", path="w.txt").output == "café\nb\nc"
    assert not use(kit, "edit_file", path="w.txt", old="é\nb", new="e\n\\1\nB").is_error
    assert (root / "w.txt").read_bytes() == "cafe\r\n\\1\r\nB\r\nc\r\n".encode(encoding)


def test_an_edit_that_is_unclear_or_too_large_changes_nothing(root):
    kit = files(root, approve=False, max_bytes=20)
    for old, new, reason in [
        ("o", "0", "2 times"),
        ("nine", "", "not in"),
        ("", "x", "not in"),
        ("one", "x" * 50, "limit"),
    ]:
        assert reason in use(kit, "edit_file", path="a.txt", old=old, new=new).output
    assert (root / "a.txt").read_text() == "one\nTwo\n"
    use(kit, "edit_file", path="a.txt", old="o", new="0", replace_all=True)
    assert (root / "a.txt").read_text() == "0ne\nTw0\n"
