"""`make matrix`: the tests on other versions of Python and of our dependencies.

    python tests/matrix.py [lowest] [ipykernel6] [ipykernel7] [newest] [--python PATH] [-- PYTEST OPTIONS]

Each environment is made under .cache/matrix. `newest` uses `--python`, or else gets the latest Python with
micromamba, or else with uv. Tests that need weights or build environments are left to `make test`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".cache" / "matrix"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
TOOLING = ("jupyter-nbagent", "build", "import-linter", "mypy", "types-")
FOR_TESTS = [each for each in EXTRAS["dev"] if not each.startswith(TOOLING)]
DECLARED = [*PROJECT["dependencies"], *EXTRAS["test"], *EXTRAS["otel"], *EXTRAS["local"], *EXTRAS["improve"]]
WITHOUT_MCP = "not (mcp or finds_nothing_to_add)"

ENVIRONMENTS = {
    # The MCP SDK needs a later pydantic than the core does, so it stays out of this one.
    "lowest": [each.replace(">=", "==") for each in DECLARED],
    "ipykernel6": [*DECLARED, *EXTRAS["mcp"], "ipykernel<7"],
    "ipykernel7": [*DECLARED, *EXTRAS["mcp"], "ipykernel>=7,<8"],
    "newest": [*DECLARED, *EXTRAS["mcp"]],
}


def run(*command):
    subprocess.run(list(map(str, command)), check=True, cwd=ROOT)


def get_uv():
    uv = HOME / "uv" / "bin" / "uv"
    if not uv.exists():
        run(sys.executable, "-m", "venv", HOME / "uv")
        run(uv.with_name("python"), "-m", "pip", "install", "--quiet", "uv")
    return uv


def newest_python():
    if not shutil.which("micromamba"):
        return "3"
    if not (HOME / "python").exists():
        run("micromamba", "create", "-q", "-y", "-p", HOME / "python", "-c", "conda-forge", "python")
    return HOME / "python" / "bin" / "python"


def passes(name, base, options):
    uv, python = get_uv(), HOME / name / "bin" / "python"
    run(uv, "venv", "--quiet", "--clear", "--python", base, HOME / name)
    packages = [*ENVIRONMENTS[name], *FOR_TESTS]
    run(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, "-e", ROOT, *packages)
    versions = "import sys, ipykernel, IPython; print(sys.version.split()[0], end=', '); "
    versions += "print('ipykernel', ipykernel.__version__, 'IPython', IPython.__version__)"
    print(f"== {name}: Python ", end="", flush=True)
    run(python, "-c", versions)
    without = ["--ignore-glob=*mcp*", "-k", WITHOUT_MCP] if name == "lowest" else []
    command = [python, "-m", "pytest", "-q", "-m", "not weights and not install", *without, *options]
    path = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    return subprocess.run(command, cwd=ROOT, env={**os.environ, "PATH": path}).returncode == 0


def main():
    own, options = sys.argv[1:], []
    if "--" in own:
        own, options = own[: own.index("--")], own[own.index("--") + 1 :]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ENVIRONMENTS))
    parser.add_argument("--python", help="the interpreter for `newest`")
    args = parser.parse_args(own)
    if unknown := set(args.names) - set(ENVIRONMENTS):
        parser.error(f"no environment named {min(unknown)}")
    os.environ.setdefault("UV_NATIVE_TLS", "1")  # Trust the certificates that pip does.
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # An old ipykernel's debugger warns on import.
    outcomes = {
        name: passes(name, (args.python or newest_python()) if name == "newest" else sys.executable, options)
        for name in args.names or ENVIRONMENTS
    }
    print(*(f"{name}: {'passed' if ok else 'FAILED'}" for name, ok in outcomes.items()), sep="\n")
    sys.exit(not all(outcomes.values()))


if __name__ == "__main__":
    main()
