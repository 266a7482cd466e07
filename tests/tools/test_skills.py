import pytest

from nbagent import Agent
from nbagent.errors import ConfigError
from nbagent.testing import ScriptedModel, call
from nbagent.tools.skills import Skills
from tests.support.tool_use import use

SKILL = "---\nname: refunds\ndescription: Décide a refund.\n---\n\n# Refunds\n\nRead rules/limits.md.\n"


def write(folder, name, text, encoding="utf-8"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, "refunds/SKILL.md", SKILL)
    write(tmp_path, "refunds/rules/limits.md", "At most 50.")
    return tmp_path


def test_the_prompt_lists_skills_after_the_users_own_and_holds_no_body(folder):
    system = Agent(ScriptedModel([]), tools=[Skills(folder)], system="Be terse.").request("Hi").system
    assert system.startswith("Be terse.")
    assert system.endswith("- refunds: Décide a refund.")
    assert "limits" not in system


def test_the_body_and_then_its_files_load_on_demand(folder, monkeypatch):
    monkeypatch.chdir(folder)
    skills = Skills("refunds")
    assert use(skills, "skill", name="refunds", file="rules/limits.md").output == "At most 50."
    assert not skills.was_read("refunds")
    assert use(skills, "skill", name="refunds").output == (
        "# Refunds\n\nRead rules/limits.md.\n\nThis skill's files, in refunds: rules/limits.md"
    )
    assert skills.was_read("refunds")


def test_a_long_body_comes_in_pages(folder):
    write(folder, "refunds/SKILL.md", SKILL + "A step to follow.\n" * 1000 + "The end.")
    skills = Skills(folder)
    first = use(skills, "skill", name="refunds").output
    line = int(first.partition("start_line=")[2].partition(".")[0])
    second = use(skills, "skill", name="refunds", start_line=line).output
    assert (first + second).count("A step") == 1000
    assert second.endswith("The end.")


@pytest.mark.parametrize("file", ["../outside.txt", "link.txt"])
def test_files_outside_the_skill_are_refused(folder, file):
    write(folder, "outside.txt", "private")
    (folder / "refunds/link.txt").symlink_to(folder / "outside.txt")
    record = use(Skills(folder), "skill", name="refunds", file=file)
    assert record.is_error
    assert "is outside the folder" in record.output


def test_reading_a_skill_unlocks_its_tools_for_the_next_request(folder):
    def refund(amount: int) -> str:
        return f"Refunded {amount}."

    script = [call("refund", amount=1), call("skill", name="refunds"), call("refund", amount=2), "done"]
    result = Agent(ScriptedModel(script), tools=[Skills(folder, unlocks={"refunds": [refund]})]).run("Go.")
    early, read, late = result.tool_calls
    assert early.is_error
    assert read.output.endswith("You now have these tools: refund")
    assert late.output == "Refunded 2."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(folder, encoding):
    clean = Skills(folder)
    write(
        folder, "refunds/SKILL.md", "\r\n" + SKILL.replace("---\n", "--- \n").replace("\n", "\r\n"), encoding
    )
    saved = Skills(folder)
    assert saved.prompt == clean.prompt
    assert use(saved, "skill", name="refunds").output == use(clean, "skill", name="refunds").output


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Use when: order #5 is late", "Use when: order #5 is late"),
        (">\n  Two\n  lines", "Two lines"),
        ("Two\n  lines: here\nlicense: MIT", "Two lines: here"),
        ("Pasted\nlicense:\xa0MIT", "Pasted"),
        ('"Quoted: yes"', "Quoted: yes"),
    ],
)
def test_descriptions_read_as_people_write_them(tmp_path, written, read):
    write(tmp_path, "SKILL.md", f"---\nname: no\ndescription: {written}\n---\nBody")
    assert Skills(tmp_path).prompt.endswith(f"- no: {read}")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("# No header", "must start with"),
        ("---\nname: x\n---\n", "description: some text"),
        ("---\ndescription: d\nname: a: b\n---\n", "not valid YAML at line 3"),
        ("\0\1", "not a text file"),
        (SKILL, "already has the name 'refunds'"),
    ],
)
def test_a_broken_skill_is_named_and_the_others_load(folder, text, reason):
    write(folder, "worse/SKILL.md", text)
    with pytest.warns(UserWarning, match="worse"):
        skills = Skills(folder)
    (problem,) = skills.problems
    assert reason in problem
    assert skills.names == ["refunds"]


def test_unknown_names_and_folders_are_explained(folder):
    assert "Did you mean 'refunds'?" in use(Skills(folder), "skill", name="refund").output
    with pytest.raises(ConfigError, match="No skill named 'refund'"):
        Skills(folder, unlocks={"refund": []})
    with pytest.raises(ConfigError, match="no folder"):
        Skills(folder / "missing")
