"""One function turns bytes into text, for every kind of file that people hand us."""

import codecs
import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbagent import ConfigError, FileError, decoding, evaluate
from nbagent.testing import ScriptedModel
from nbagent.tools.builtins import files
from nbagent.tools.builtins.web_text import html_to_text
from tests.support.tool_use import use

RUSSIAN = "prompt\nПривет мир\n"
# Some of these are how a bitmap, a program, a song and a PDF begin.
OPENINGS = ["", "BMI,", "MZ,", "ID3,", "%PDF-", "\x1b[31m", '<meta charset="koi8-r">', "# coding: latin-1\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("rest", ["plain\n", "é", "Größe,“5 €”\r\n", "x" * 300_000 + "é\n"], ids=range(4))
def test_a_short_or_odd_file_reads_as_it_was_written(tmp_path, encoding, opening, rest):
    (path := tmp_path / "file").write_bytes((opening + rest).encode(encoding))
    assert decoding.read_text(path) == opening + rest


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
def test_any_utf8_is_utf8(text):
    assert decoding.encoding_of(text.encode()) in ("utf-8", "utf-8-sig")


def test_another_encoding_is_said_and_can_be_named(tmp_path, caplog):
    (path := tmp_path / "cases.csv").write_bytes(RUSSIAN.encode("cp1251"))
    model = ScriptedModel(lambda _: "ok")
    with caplog.at_level(logging.WARNING, "nbagent"):
        assert evaluate(model, path, encoding="cp1251").rows[0].prompt == "Привет мир"
        assert use(files(tmp_path, encoding="cp1251"), "read_file", path=path.name).output == RUSSIAN.strip()
        assert caplog.messages == []
        evaluate(model, path)
        use(files(tmp_path), "read_file", path=path.name)
    of_cases, of_tool = caplog.messages
    assert of_tool == "cases.csv is not UTF-8, and was read as Windows-1252."
    assert of_cases.startswith(of_tool) and "encoding='cp1251' for Windows-1251" in of_cases
    with pytest.raises(FileError, match=r"line 2 is not UTF-8.*encoding="):
        evaluate(model, path, encoding="utf-8")
    with pytest.raises(ConfigError, match="No encoding named 'cp12511'"):
        evaluate(model, path, encoding="cp12511")


def test_in_a_notebook_it_is_said_where_nbval_does_not_look(nb):
    (nb.cwd / "rules.txt").write_bytes("Sei höflich.".encode("cp1252"))
    (nb.cwd / "cases.csv").write_bytes("prompt\nGröße\n".encode("cp1252"))
    for code in (
        "%%agent -s @rules.txt\nHi",
        "import nbagent; report = nbagent.evaluate(model, 'cases.csv')",
        '%agent tools add files\n%agent ask call read_file {"path": "rules.txt"}',
    ):
        cell = nb.run(code).check()
        assert "read as Windows-1252" in cell.html
        first_forms = [
            each["content"].get("data", {}) for each in cell.messages if each["msg_type"] == "display_data"
        ]
        assert "1252" not in cell.text + cell.stderr + json.dumps(
            [each.get("text/plain") for each in first_forms]
        )
    assert nb.eval("model.requests[0].system") == "Sei höflich."


@pytest.mark.parametrize(
    "save", [lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"), lambda text: text.encode("latin-1")]
)
def test_an_edit_keeps_the_byte_order_and_bytes_that_it_cannot_read(tmp_path, save):
    (path := tmp_path / "a.txt").write_bytes(save("café \x81 old"))
    use(files(tmp_path, approve=False), "edit_file", path="a.txt", old="old", new="new")
    assert path.read_bytes() == save("café \x81 new")


@pytest.mark.parametrize("piece", ["if a<b then ", "<!--x> ", "<a x='"])
def test_a_page_of_tags_that_never_end_is_read_as_text(piece):
    # Searching again from each "<" would take hours at this size.
    assert html_to_text("<p>Start</p>" + piece * 150_000, "").startswith(f"Start\n{piece * 2}")
