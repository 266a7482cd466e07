import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import ConfigError
from nbagent.notebook.options import ASK, parse

FLAGS = [flag for option in ASK for flag in option.flags]
PIECES = st.sampled_from(
    [*FLAGS, " ", "  ", "'", '"', "=", "--", "-", "\\", "3", "-1", "nan", "x", "\t", "é"]
)


@settings(max_examples=1000, derandomize=True)
@given(st.lists(PIECES | st.text(max_size=3)).map("".join), st.booleans())
def test_any_line_parses_or_gets_a_one_line_error(line, prose):
    try:
        parsed = parse(line, ASK, prose=prose)
    except ConfigError as error:
        assert "\n" not in str(error)
    else:
        assert line.strip().endswith(parsed.text)


@given(st.text(st.characters(exclude_characters="\n\r")), st.sampled_from(["-s ", "--system ", "--system="]))
def test_a_quoted_value_comes_through_unchanged(text, flag):
    quoted = shlex.quote(text) if shlex.quote(text) != text else f"'{text}'"
    assert parse(f"{flag}{quoted} --raw", ASK).values == {"system": [text], "raw": True}
