"""Running notebooks as a reader's CI does: with no network and no model."""

from tests.support.kernel import ANSI
from tests.support.recordings import command

# Kernels are reached through ZeroMQ, which is C, so Python needs no connection at all: not even to a
# proxy on loopback.
OFFLINE = """
import sys
from importlib.machinery import PathFinder

HIDDEN = ("xllamacpp", "mistralrs", "huggingface_hub")


def find_spec(cls, name, *args, find=PathFinder.find_spec):
    return None if name in HIDDEN else find(name, *args)


# The hub's package also declares a pytest plugin.
def find_distributions(*args, find=PathFinder.find_distributions, **options):
    return (each for each in find(*args, **options) if each.name.replace("-", "_") not in HIDDEN)


def refuse(event, args):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(args[1], tuple)):
        raise PermissionError("This test has no network.")


PathFinder.find_spec = classmethod(find_spec)
PathFinder.find_distributions = staticmethod(find_distributions)
sys.addaudithook(refuse)
"""


def offline_variables(folder):
    """Variables that leave Python without the network, the `local` extra or weights."""
    (folder / "sitecustomize.py").write_text(OFFLINE)
    return {"PYTHONPATH": str(folder), "HF_HOME": str(folder), "HF_HUB_CACHE": str(folder)}


def nbval(folder, name, env):
    done = command(folder, "pytest", "--nbval", "-p", "no:cacheprovider", name, **env)
    return done.returncode, ANSI.sub("", done.stdout)
