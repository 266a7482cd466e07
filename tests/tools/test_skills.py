import pytest

from nbagent import Agent
from nbagent.errors import ConfigError
from nbagent.messages import Attachment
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
        ('"Refund" or "return" requests', '"Refund" or "return" requests'),
        ("[Beta] Refunds", "[Beta] Refunds"),
        ("\n  On the next: line", "On the next: line"),
        ("Hinted\nargument-hint: [order] [reason]\nwhen_to_use: Say: so", "Hinted"),
        ("|\n  Block\n  text: here\nargument-hint: [a] [b]", "Block text: here"),
        ("Listed\n# A comment\nallowed-tools:\n- Bash(git add:*)", "Listed"),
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
        (SKILL + "More.", "already has the name 'refunds'"),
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


def test_a_skill_without_a_name_takes_its_folders(tmp_path):
    write(tmp_path, "tidy/SKILL.md", "---\ndescription: Tidy up.\n---\nSort it.")
    assert Skills(tmp_path).names == ["tidy"]


@pytest.mark.parametrize("place", [".curated", ".claude/skills", ".agents/skills/team", "skills/.system"])
def test_skills_in_dot_folders_are_found(tmp_path, place):
    write(tmp_path, f"{place}/refunds/SKILL.md", SKILL)
    write(tmp_path, f"{place}/refunds/limits.md", "At most 50.")
    assert use(Skills(tmp_path), "skill", name="refunds", file="limits.md").output == "At most 50."


def test_copies_checkpoints_and_loops_of_links_raise_no_problem(folder):
    write(folder, ".cursor/skills/refunds/SKILL.md", SKILL)
    for place in (".git", ".ipynb_checkpoints", ".venv/lib", "node_modules/x"):
        write(folder, f"{place}/other/SKILL.md", SKILL.replace("refunds", "other"))
    (folder / ".again").symlink_to(folder)
    skills = Skills(folder)
    assert (skills.names, skills.problems) == (["refunds"], [])


DEPLOY = "---\nname: deploy\ndescription: Ship it.\n{}\n---\nDeploy to $ARGUMENTS. See hosts.md."


@pytest.mark.parametrize(
    ("line", "is_offered"),
    [
        ("disable-model-invocation: true", False),
        ("disable-model-invocation: True  # by hand only", False),
        ('disable_model_invocation: "yes"', False),
        ("disable-model-invocation:true", False),
        ("argument-hint: [a] [b]\ndisableModelInvocation: ture", False),
        ("argument-hint: [a] [b]\nmetadata:\n  disable-model-invocation: true", False),
        ("disable-model-invocation: false # for now", True),
        ("argument-hint: [a] [b]\ndisable-model-invocation: 'No'", True),
        ("# disable-model-invocation: true", True),
    ],
)
def test_a_skill_that_opts_out_is_kept_from_the_model(folder, line, is_offered):
    write(folder, "deploy/SKILL.md", DEPLOY.format(line))
    skills = Skills(folder)
    assert ("deploy" in skills.prompt) == is_offered
    assert ("Deploy to" in use(skills, "skill", name="deploy").output) == is_offered
    assert ("deploy" in use(skills, "skill", name="zzz").output) == is_offered


def test_a_skill_can_opt_out_as_it_does_for_codex(folder):
    write(folder, "refunds/agents/openai.yaml", "policy:\n  allow_implicit_invocation: false\n")
    assert Agent(ScriptedModel([]), tools=[Skills(folder)]).request("Hi").tools == ()


def test_a_person_invokes_a_skill_for_one_conversation(tmp_path):
    write(tmp_path, "SKILL.md", DEPLOY.format("disable-model-invocation: true"))
    write(tmp_path, "hosts.md", "blue")
    skills = Skills(tmp_path)
    model = ScriptedModel([call("skill", name="deploy", file="hosts.md"), "Done."])
    result = Agent(model, tools=[skills], schemas_only=True).run(skills.invoke("deploy", "staging"))
    assert "Deploy to staging." in result.messages[0].files[0].text
    assert result.tool_calls[0].output == "blue"
    assert "Only the user" in use(skills, "skill", name="deploy", file="hosts.md").output


class Gist:
    def summarize(self, messages):
        return "We talked."


def sent(agent):
    return "".join(
        each.with_files(Attachment.as_text).as_sent().text for each in agent.request("Next").messages
    )


def talking(tools, *opening, **options):
    agent = Agent(ScriptedModel(["Hello.", *opening, *["Yes."] * 40]), tools=tools, **options)
    for number in range(30):
        agent.ask(f"Question {number}. " * 10)
    return agent


@pytest.mark.parametrize(
    "options", [{}, {"max_messages": 8}, {"max_chars": 2000}, {"max_messages": 8, "summarizer": Gist()}]
)
def test_a_loaded_skill_is_sent_once_however_the_history_is_cut(folder, options, tmp_path):
    agent = talking([Skills(folder)], call("skill", name="refunds"), **options)
    assert sent(agent).count("Read rules/limits.md") == 1
    agent.save(tmp_path / "saved.jsonl")
    later = Agent(ScriptedModel([]), tools=[Skills(folder)], **options)
    later.load(tmp_path / "saved.jsonl")
    assert sent(later).count("Read rules/limits.md") == 1
    agent.reset()
    assert "Read rules/limits.md" not in sent(agent)


def test_an_invoked_skill_outlasts_compacting(folder):
    skills = Skills(folder)
    agent = Agent(ScriptedModel(["Yes."] * 9), tools=[skills], summarizer=Gist())
    for prompt in ("Hi", skills.invoke("refunds"), "And?", "So?"):
        agent.ask(prompt)
    agent.compact()
    assert not any(message.files for message in agent.request("Next").messages)
    assert sent(agent).count("Read rules/limits.md") == 1


def test_a_carried_skill_is_outside_what_a_recording_matches(folder):
    agent = talking([Skills(folder)], call("skill", name="refunds"), max_chars=2000)
    assert not any("limits.md" in message.text for message in agent.request("Next").messages)


@pytest.mark.parametrize(("size", "is_carried"), [(1200, True), (1800, False)])
def test_a_large_skill_displaces_other_messages_or_else_is_only_named(folder, size, is_carried):
    write(folder, "refunds/SKILL.md", SKILL + "x" * size)
    text = sent(talking([Skills(folder)], call("skill", name="refunds"), max_chars=2000))
    assert ("x" * size in text, "no room for the skill refunds" in text) == (is_carried, not is_carried)
    assert len(text) < 2000 * 1.25 + 150


def test_what_a_users_own_tool_named_skill_gave_is_trimmed_as_ever():
    def skill(name: str):
        return "juggling"

    assert "juggling" not in sent(talking([skill], call("skill", name="Ann"), max_messages=8))


@pytest.mark.slow
def test_a_cell_that_starts_with_a_skills_name_invokes_it(nb):
    write(nb.cwd, ".claude/skills/deploy/SKILL.md", DEPLOY.format("disable-model-invocation: true"))
    assert "/deploy" in nb.run("%agent skills .\nplace = 'staging'").check().html
    assert "Attached deploy (skill)." in nb.run("%%agent -o result\n/deploy {place}").check().text
    assert "Deploy to staging." in nb.eval("result.messages[0].files[0].text")
    assert "Did you mean '/deploy'?" in nb.run("%%agent\n/deplyo now").check().html.replace("&#x27;", "'")


def test_a_skill_can_take_its_arguments_one_by_one(tmp_path):
    text = "---\ndescription: Move.\n---\nFrom $ARGUMENTS[0] to $ARGUMENTS[1]$ARGUMENTS[2], for $1."
    write(tmp_path, "move/SKILL.md", text)
    (instructions,) = Skills(tmp_path).invoke("move", 'Bonn "New York"').files
    assert "From Bonn to New York, for $1." in instructions.text
