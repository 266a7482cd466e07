import pytest

from nbagent.tools.builtins import shell
from tests.support.kernel import Kernel
from tests.support.tool_use import eventually, has_ended, use

STUBBORN_CHILD = "(trap '' TERM; exec sleep 100) & echo $! > pid"


def run(command, folder=None, **options):
    return use(shell(folder, approve=False, **options), "shell", command=command)


def child_ends(folder):
    return eventually(lambda: has_ended(int((folder / "pid").read_text())))


def test_a_command_runs_in_the_folder_with_no_input(tmp_path):
    (tmp_path / "a.txt").touch()
    assert run(r"cat; ls; printf 'é\377' >&2; yes | head -1", tmp_path).output == "a.txt\né\ufffdy"


def test_a_failure_gives_its_status_and_output():
    record = run("echo oops; exit 3")
    assert record.is_error
    assert record.output.endswith("Exit status 3.\noops")


def test_output_is_bounded_and_keeps_both_ends():
    output = run("seq 1000000", max_chars=200).output
    assert (output[:4], output[-7:]) == ("1\n2\n", "1000000")
    assert "6,888,696 characters cut" in output


def test_keys_are_not_handed_on_unless_given(monkeypatch):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN", "COLOUR"):
        monkeypatch.setenv(name, "set")
    command = "echo $OPENAI_API_KEY,$ANTHROPIC_AUTH_TOKEN,$HF_TOKEN,$COLOUR,$MY_API_KEY"
    assert run(command, env={"MY_API_KEY": "given"}).output == ",,,set,given"


def test_the_time_limit_kills_the_whole_group_and_keeps_the_output(tmp_path):
    record = run(f"{STUBBORN_CHILD}; echo started; wait", tmp_path, timeout=2)
    assert record.is_error
    assert record.output.endswith("time limit of 2 s.\nstarted")
    assert child_ends(tmp_path)


def test_a_background_job_ends_with_its_command(tmp_path):
    assert run(f"{STUBBORN_CHILD}; echo ok", tmp_path).output == "ok"
    assert child_ends(tmp_path)


@pytest.mark.parametrize("ending", ["interrupt", "kill"])
def test_a_command_ends_when_its_kernel_is_interrupted_or_killed(tmp_path, ending):
    with Kernel(cwd=tmp_path) as kernel:
        kernel.start(f"from nbagent.tools.builtins import shell\nshell()({STUBBORN_CHILD + '; wait'!r})")
        assert eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        getattr(kernel, ending)()
        assert child_ends(tmp_path)
