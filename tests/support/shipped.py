"""Running what an export wrote, in fresh processes."""

import os
import subprocess
import sys


def run(folder, *arguments, **env):
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1", **env}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


def run_tests(folder):
    return run(folder, "-m", "pytest", "-q", "-p", "no:cacheprovider")


def assert_passes(folder, tests=2):
    status, output = run_tests(folder)
    assert status == 0 and f"{tests} passed in" in output, output


def edit(path, old, new):
    text = path.read_text()
    assert old in text, text
    path.write_text(text.replace(old, new))


def everything(folder):
    return "\n".join(each.read_text() for each in sorted(folder.iterdir()) if each.is_file())
