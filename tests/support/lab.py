"""A real JupyterLab on a loopback port, driven through the system's Chromium.

    with Lab() as lab:
        notebook = lab.open(["x = 1", "x + 1"])
        notebook.run_all()
        assert notebook.output(1).inner_text().endswith("2")

Starting takes seconds, so share one `Lab` in a module, and mark its tests `browser`.
"""

import contextlib
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat

from tests.support.kernel import write_kernelspec
from tests.support.needs import missing

TIMEOUT = 120
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
    # Windowing takes cells that are out of view out of the page, where a test cannot find them.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none", "scrollPastEnd": False},
}
BUNDLE = Path(__file__).parents[2] / "nbagent" / "plugin" / "bundle"
APP = "window.jupyterapp"
PANEL = f"{APP}.shell.currentWidget"


@contextlib.contextmanager
def chromium():
    """A headless Playwright browser that can resolve no host but loopback."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        missing("Chromium is not installed")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("Playwright is not installed")
    flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        try:
            yield browser
        finally:
            browser.close()


def patient_expect():
    """Playwright's `expect`, which waits long enough for a loaded machine."""
    try:
        from playwright.sync_api import expect
    except ImportError:
        missing("Playwright is not installed")
    expect.set_options(timeout=60_000)
    return expect


def environment(folder, *packages):
    """Make an environment with this checkout and these packages, and give its interpreter."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    python = folder / "bin" / "python"
    install = ["--python", python, "install", "--quiet", "--no-compile", BUNDLE.parents[2], *packages]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return python


class Lab:
    """The server and a browser. Notebooks and kernels live in `root`; `env` is added to theirs.

    `app` is "jupyterlab" or "notebook", which is run by `python`, with these further `flags`. `plugin` is
    the folder of a bundle to serve, "installed", or `None` for none.
    With `windowed`, notebooks scroll as by default.
    """

    def __init__(
        self,
        root=None,
        env=None,
        *,
        width=1100,
        height=900,
        scale=1,
        app="jupyterlab",
        python=sys.executable,
        flags=(),
        plugin=BUNDLE,
        windowed=False,
    ):
        self.root = root
        self.app = app
        self._python = str(python)
        self._flags = flags
        self._plugin = plugin
        self._windowed = windowed
        self._env = env or {}
        self._view = {"viewport": {"width": width, "height": height}, "device_scale_factor": scale}
        self._token = secrets.token_hex(16)
        self._numbers = itertools.count(1)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nbagent-lab-")))
            self.root = Path(self.root or tempfile.mkdtemp(dir=scratch)).absolute()
            self.browser = stack.enter_context(chromium())
            self.url = stack.enter_context(self._serve(scratch))
            self.context = self.browser.new_context(**self._view)
            self.context.set_default_timeout(TIMEOUT * 1000)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def open(self, cells, name=None):
        """Open a new notebook of these cells, with its kernel ready. A string is a code cell."""
        made = [nbformat.v4.new_code_cell(each) if isinstance(each, str) else each for each in cells]
        notebook = nbformat.v4.new_notebook(cells=made)
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        path = self.root / (name or f"notebook-{next(self._numbers)}.ipynb")
        nbformat.write(notebook, path)
        return Notebook(self, path)

    def open_file(self, path):
        """Open a notebook that is already in `root`."""
        return Notebook(self, self.root / path)

    def address(self, path):
        if self.app == "notebook":
            return f"{self.url}notebooks/{path.relative_to(self.root)}?token={self._token}"
        workspace = f"w{next(self._numbers)}"
        return f"{self.url}lab/workspaces/{workspace}/tree/{path.relative_to(self.root)}?token={self._token}"

    @contextlib.contextmanager
    def _serve(self, scratch):
        write_kernelspec(scratch / "data" / "kernels", self._python)
        self._serve_plugin(scratch)
        for plugin, values in SETTINGS.items():
            if self._windowed and "windowingMode" in values:
                continue
            package, name = plugin.split(":")
            file = scratch / "settings" / package / f"{name}.jupyterlab-settings"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(values))
        folders = {
            "JUPYTER_CONFIG_DIR": "config",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTER_PATH": "data",
            "JUPYTER_RUNTIME_DIR": "runtime",
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        }
        env = {**os.environ, **{name: str(scratch / folder) for name, folder in folders.items()}, **self._env}
        command = [
            *(self._python, "-m", self.app, "--no-browser", "--allow-root", "--expose-app-in-browser"),
            *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={self.root}"),
            f"--IdentityProvider.token={self._token}",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
            "--LanguageServerManager.autodetect=False",
            *self._flags,
        ]
        self.log = scratch / "server.log"
        with self.log.open("w") as log:
            # jupyter-collaboration keeps a database in the server's working folder.
            server = subprocess.Popen(
                command, cwd=scratch, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            yield self._wait_for_url(server, scratch / "runtime")
        finally:
            server.terminate()
            try:
                server.wait(20)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()

    def _serve_plugin(self, scratch):
        """An editable install has a copy of the bundle as it was then, so the checkout's goes before it."""
        if self._plugin == "installed":
            return
        if self._plugin:
            shutil.copytree(self._plugin, scratch / "data" / "labextensions" / "jupyter-nbagent")
        else:
            file = scratch / "config" / "labconfig" / "page_config.json"
            file.parent.mkdir(parents=True)
            file.write_text(json.dumps({"disabledExtensions": {"jupyter-nbagent": True}}))

    def _wait_for_url(self, server, runtime):
        deadline = time.monotonic() + TIMEOUT
        while server.poll() is None and time.monotonic() < deadline:
            if "is running at" in self.log.read_text():
                for file in runtime.glob("jpserver-*.json"):
                    with contextlib.suppress(ValueError):
                        return json.loads(file.read_text())["url"]
            time.sleep(0.1)
        raise RuntimeError(f"JupyterLab did not start:\n{self.log.read_text()}")


class Notebook:
    """One notebook in a tab of its own. `page` is Playwright's; cells count from 0."""

    def __init__(self, lab, path):
        self.lab = lab
        self.path = path
        self._load()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def run(self, index, wait=True):
        self.select(index)
        self._start("notebook:run-cell", wait)

    def run_all(self, wait=True):
        self._start("notebook:run-all-cells", wait)

    def wait_idle(self):
        """Wait until what `run` or `run_all` started has ended."""
        self.page.wait_for_function(
            f"!window.running && {PANEL}.sessionContext.kernelDisplayStatus == 'idle'"
        )

    def select(self, index):
        self.page.evaluate(f"index => {{ {PANEL}.content.activeCellIndex = index }}", index)

    def act(self, index, command):
        """Run one of the notebook's commands, such as "delete-cell", on this cell."""
        self.page.wait_for_timeout(600)  # Changes within half a second are undone as one.
        self.select(index)
        self.command(f"notebook:{command}")

    def write(self, index, source):
        script = f"([index, source]) => {PANEL}.model.sharedModel.getCell(index).setSource(source)"
        self.page.evaluate(script, [index, source])

    def insert(self, index, source, kind="code", **fields):
        script = f"([index, cell]) => {{ {PANEL}.model.sharedModel.insertCell(index, cell) }}"
        self.page.evaluate(script, [index, {"cell_type": kind, "source": source, **fields}])

    def sources(self):
        return self.page.evaluate(f"{PANEL}.model.sharedModel.cells.map(cell => cell.getSource())")

    def outputs(self, index):
        """A cell's outputs as they would be saved, whether or not it is in view."""
        return self.page.evaluate(f"index => {PANEL}.model.sharedModel.getCell(index).getOutputs()", index)

    def restart(self):
        self.page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
        self.wait_idle()

    def reload(self, idle=True, save=True):
        """Load the page again, with the same kernel, which may be one that is not `idle`."""
        if save:
            self.save()
        self.page.reload()
        self._wait_until_loaded(idle)

    def answer(self, text):
        """Type into the `input()` box, once it is there."""
        box = self.page.locator(".jp-Stdin-input")
        box.fill(text)
        box.press("Enter")

    def interrupt(self):
        self.command("notebook:interrupt-kernel")

    def command(self, name, **args):
        """Run one of JupyterLab's commands to its end."""
        script = f"async ([name, args]) => {{ await {APP}.commands.execute(name, args) }}"
        self.page.evaluate(script, [name, args])

    def save(self):
        """Save, and return the notebook as it is on disk."""
        self.page.evaluate(f"{PANEL}.context.save()")
        return self.on_disk()

    def on_disk(self, until=lambda notebook: True):
        """The file, once it is whole and as wanted. A server that saves by itself first empties it."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            with contextlib.suppress(ValueError, FileNotFoundError):
                if until(notebook := nbformat.read(self.path, as_version=4)):
                    return notebook
            assert time.monotonic() < deadline, "The server did not save the notebook."
            time.sleep(0.1)

    def reopen(self, trusted=True):
        """Save, stop the kernel and open the file again; if not `trusted`, as one from a stranger."""
        notebook = self.save()
        self.close()
        if not trusted:
            # Trust is a signature of the content, so any change outside JupyterLab loses it.
            notebook.metadata["changed"] = secrets.token_hex(4)
            nbformat.write(notebook, self.path)
        self._load()

    def theme(self, name):
        """Switch to "light" or "dark". The choice lasts for the whole `Lab`."""
        theme = f"JupyterLab {name.capitalize()}"
        self.command("apputils:change-theme", theme=theme)
        self.page.wait_for_selector(f"body[data-jp-theme-name='{theme}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def screenshot(self, path, cell=None):
        (self.page if cell is None else self.cell(cell)).screenshot(path=str(path))

    def close(self):
        if not self.page.is_closed():
            self.page.evaluate(f"{PANEL}.sessionContext.shutdown()")
            self.page.close()

    def _load(self):
        self.page = self.lab.context.new_page()
        self.page.goto(self.lab.address(self.path))
        self._wait_until_loaded()

    def _wait_until_loaded(self, idle=True):
        state = (
            "kernelDisplayStatus == 'idle'" if idle else "session?.kernel?.connectionStatus == 'connected'"
        )
        self.page.wait_for_function(f"{APP}?.shell.currentWidget?.sessionContext?.{state}")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")
        if self.lab.app == "jupyterlab":
            self.page.evaluate(f"{APP}.shell.collapseLeft()")

    def _start(self, command, wait):
        script = f"""name => {{
            window.running = true
            {APP}.commands.execute(name).finally(() => {{ window.running = false }})
        }}"""
        self.page.evaluate(script, command)
        if wait:
            self.wait_idle()
