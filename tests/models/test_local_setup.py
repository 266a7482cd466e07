"""Finding the embedded model's weights, and what is said when there are none. The hub is a loopback one."""

import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading
from importlib import metadata

import pytest

from nbagent import Agent
from nbagent.errors import ConfigError, ModelUnavailableError
from nbagent.models.local.advice import install_line
from nbagent.models.local.model import DEFAULT_WEIGHTS, LocalModel

FILES = {
    name: name.encode() for name in ("config.json", "model.safetensors", "tokenizer.json", "onnx/x.onnx")
}
FETCH = """
import sys
from nbagent.models.local import weight_files
from nbagent.models.deadline import Deadline
for event in weight_files.fetch(sys.argv[1], Deadline()):
    print(event.note.text)
print(sorted(path.name for path in weight_files.on_disk(sys.argv[1]).iterdir()))
"""


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the repository `small/model`, but for the files in `server.refused`."""

    def do_GET(self):
        self.server.paths.append(self.path)
        path = self.path.split("?")[0]
        file = path.removeprefix("/small/model/resolve/main/")
        body = None if file in self.server.refused else FILES.get(file)
        if path == "/api/models/small/model":
            siblings = [{"rfilename": name, "size": self.server.size} for name in FILES]
            body = json.dumps({"id": "small/model", "siblings": siblings}).encode()
        self.send_response(200 if body else 403)
        self.send_header("Content-Length", str(len(body or b"")))
        if self.command == "HEAD" and self.server.size is None:
            self.send_header("X-Linked-Size", str(7 * 10**8))
        self.send_header("ETag", hashlib.sha1(file.encode()).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        if body and self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths, server.refused, server.size = [], set(), 10**8
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        server.python = lambda *args: subprocess.run(
            [sys.executable, "-c", *args], env=env, capture_output=True, text=True
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_making_a_model_imports_and_fetches_nothing(hub):
    done = hub.python(
        "import sys; from nbagent import LocalModel\n"
        "for model in LocalModel(), LocalModel('Qwen/Qwen3-4B'), LocalModel('/no/folder'):\n"
        "    print(model.name, model.window)\n"
        "print({'mistralrs', 'xllamacpp', 'huggingface_hub'} & set(sys.modules))"
    )
    assert done.stdout == "local 8192\nlocal:Qwen/Qwen3-4B 32768\nlocal:/no/folder None\nset()\n"
    assert hub.paths == []


def test_a_download_is_announced_finishes_after_a_failure_and_happens_once(hub):
    hub.refused.add("tokenizer.json")
    assert "The download of small/model (0.3 GB) failed" in hub.python(FETCH, "small/model").stderr
    hub.refused.clear()
    files = "['config.json', 'model.safetensors', 'tokenizer.json']\n"
    done = hub.python(FETCH, "small/model")
    assert done.stdout == f"Downloading small/model (0.3 GB). This happens once.\n{files}"
    hub.paths.clear()
    assert hub.python(FETCH, "small/model").stdout == files
    assert hub.paths == []


@pytest.mark.parametrize(("listed", "size"), [(10**8, "0.3 GB"), (None, "0.7 GB")])
def test_a_script_is_told_the_size_before_the_download(hub, listed, size):
    hub.refused.add("tokenizer.json")
    hub.size = listed
    said = hub.python("from nbagent import Agent; Agent('local:small/model').run('Hi')").stderr
    assert said.startswith(f"Downloading small/model ({size}). This happens once.\n")


def test_with_no_weights_at_all_the_error_names_them_and_the_ways_out(hub):
    error = hub.python("from nbagent import Agent; Agent('local').run('Hi')").stderr
    error = error.rpartition("ModelUnavailableError: ")[2]
    for text in (DEFAULT_WEIGHTS, "403", "%agent model local:", "%agent key"):
        assert text in error
    asked = [path.split("?")[0] for path in hub.paths if path.startswith("/api/models/")]
    assert asked == [f"/api/models/{DEFAULT_WEIGHTS}-GGUF", f"/api/models/{DEFAULT_WEIGHTS}"]


def test_a_short_name_stands_for_its_weights():
    assert LocalModel("smollm3").name == "local:HuggingFaceTB/SmolLM3-3B"


def test_named_weights_are_never_swapped_for_others(hub):
    error = hub.python("from nbagent import Agent; Agent('local:closed/model').run('Hi')").stderr
    assert "closed/model could not be had" in error
    assert not any("SmolLM2" in path for path in hub.paths)


def test_without_the_extra_the_error_gives_lines_to_type(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    monkeypatch.setenv("GROQ_API_KEY", "made-up-key")
    with pytest.raises(ModelUnavailableError) as caught:
        Agent("local").run("Hi")
    message = str(caught.value)
    for text in (install_line(), "GROQ_API_KEY", "%agent model groq:"):
        assert text in message
    assert "made-up-key" not in message


GIT = {"vcs": "git", "commit_id": "abc"}


@pytest.mark.parametrize(
    ("origin", "arguments"),
    [
        ({"url": "{url}", "dir_info": {}}, '"{path}[local]"'),
        ({"url": "{url}", "dir_info": {"editable": True}}, '-e "{path}[local]"'),
        ({"url": "{url}", "vcs_info": GIT}, '"jupyter-nbagent[local] @ git+{url}@abc"'),
        (
            {"url": "https://me:secret@example.com/r.git", "vcs_info": GIT, "subdirectory": "py"},
            '"jupyter-nbagent[local] @ git+https://example.com/r.git@abc#subdirectory=py"',
        ),
        ({"url": "{url}/gone.whl", "archive_info": {}}, '"mistralrs>=1"'),
        (None, '"mistralrs>=1"'),
    ],
)
def test_the_install_line_uses_the_source_that_nbagent_came_from(origin, arguments, tmp_path, monkeypatch):
    source, info = tmp_path / "my clone", tmp_path / "jupyter_nbagent-9.dist-info"
    source.mkdir()
    info.mkdir()
    (info / "METADATA").write_text("Name: jupyter-nbagent\nRequires-Dist: mistralrs>=1; extra == 'local'\n")
    if origin:
        (info / "direct_url.json").write_text(json.dumps(origin).replace("{url}", source.as_uri()))
    monkeypatch.syspath_prepend(tmp_path)
    assert metadata.distribution("jupyter-nbagent").read_text("METADATA").count("\n") == 2
    assert install_line().endswith(f"pip install {arguments.format(url=source.as_uri(), path=source)}")


@pytest.mark.parametrize(
    ("files", "name", "reason"),
    [
        ([], "absent", "is not a folder"),
        (["config.json"], "", "has no tokenizer.json"),
        (["notes.txt"], "notes.txt", "is not a .gguf file"),
        (["model.safetensors.index.json"], "", "damaged"),
        (["config.json", "tokenizer.json", "model.safetensors"], "", "could not load"),
        (["model.gguf"], "model.gguf", "could not load"),
    ],
)
def test_a_path_without_usable_weights_is_explained(files, name, reason, tmp_path):
    for file in files:
        (tmp_path / file).write_text("junk")
    with pytest.raises(ModelUnavailableError, match=reason):
        Agent(LocalModel(tmp_path / name)).run("Hi")


def test_an_unknown_dtype_is_refused_at_once():
    with pytest.raises(ConfigError, match="f16"):
        LocalModel(dtype="half")
