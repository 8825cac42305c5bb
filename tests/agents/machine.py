"""A user's machine: a scratch home in which the CLIs point at a mock model API, and a folder to work in."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mock_model_api import tools_in
from server import Server

HERE = Path(__file__).parent
# Claude Code refuses its auto-accept flag as root.
UNPRIVILEGED = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
MODELS = {
    "claude": "claude-haiku-4-5",
    "gemini": "gemini-2.5-pro",
    "codex": "some-model",
    "opencode": "mock/unpriced",
    "pi": "mock/unpriced",
    "copilot": "some-model",
}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


class Machine(contextlib.ExitStack):
    def __enter__(self):
        shared = Path(os.environ["AGENT_WORK"])
        self.binary = str(shared / "par5-mcp")
        self.root = Path(tempfile.mkdtemp(dir=shared))
        self.callback(shutil.rmtree, self.root, ignore_errors=True)
        self.home, self.work, self.log = self.root / "home", self.root / "work", self.root / "requests.jsonl"
        for folder in self.home / ".cache", self.work, self.root / "tmp":
            folder.mkdir(parents=True)
        self.log.touch()

        # A debug build takes seconds to compile an adapter, and Copilot to unpack itself, so the tests share caches.
        for name in "par5", "copilot":
            cache = shared / f"cache-{name}"
            cache.mkdir(exist_ok=True)
            hand_over(cache)
            (self.home / ".cache" / name).symlink_to(cache)

        command = [sys.executable, HERE / "mock_model_api.py", "--log", self.log]
        mock = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.callback(mock.kill)
        self.point_at(mock.stdout.readline().strip())
        return self

    def point_at(self, url):
        tools = os.environ["AGENT_TOOLS"]
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "PATH": f"{tools}/node22/bin:{tools}/node22/node_modules/.bin:{tools}/node_modules/.bin:/usr/bin:/bin",
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_TOOL_SEARCH": "false",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": "dummy",
            "MOCK_KEY": "dummy",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "PI_OFFLINE": "1",
            "PI_TELEMETRY": "0",
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "usual",
        }
        self.add_settings(
            ".gemini/settings.json",
            security={"auth": {"selectedType": "gemini-api-key"}},
            privacy={"usageStatisticsEnabled": False},
            general={"enableAutoUpdate": False},
        )
        self.append(
            ".codex/config.toml",
            'model_provider = "mock"\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n'
            f'model_providers.mock = {{ name = "mock", base_url = "{url}/v1", env_key = "MOCK_KEY" }}\n',
        )
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            "models": {"priced": {"cost": {"input": 3, "output": 15}}, "unpriced": {}},
        }
        self.add_settings(".config/opencode/opencode.json", model="mock/priced", provider={"mock": provider})
        prices = {"input": 3, "output": 15, "cacheRead": 0, "cacheWrite": 0}
        models = [{"id": "priced", "cost": prices}, {"id": "unpriced"}, {"id": "other"}]
        provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "dummy", "models": models}
        self.add_settings(".pi/agent/models.json", providers={"mock": provider})
        self.add_settings(".pi/agent/settings.json", defaultProvider="mock", defaultModel="priced")
        self.url = url
        second = f"{tools}/opencode2/node_modules/.bin/opencode"
        self.configure(f'[agents.opencode2]\nadapter = "opencode"\nprogram = "{second}"\n')

    def append(self, path_in_home, text):
        path = self.home / path_in_home
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)

    def add_settings(self, path_in_home, **settings):
        self.append(path_in_home, "")
        path = self.home / path_in_home
        path.write_text(json.dumps(json.loads(path.read_text() or "{}") | settings))

    def write(self, path_in_work, content):
        path = self.work / path_in_work
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def configure(self, text):
        self.append(".config/par5/par5.toml", text)

    def command(self, *argv):
        hand_over(self.root)
        return [*UNPRIVILEGED, "env", "-i", *(f"{name}={value}" for name, value in self.env.items()), *argv]

    def execute(self, *argv, stdin=""):
        command = self.command(*argv)
        done = subprocess.run(command, cwd=self.work, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{argv} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def serve(self, mode="auto"):
        return self.enter_context(Server(self.command(self.binary), self.work, mode))

    def register(self, client):
        """Adds the server to a CLI, as the README says to."""
        how = {
            "claude": ["-s", "user", "par5", "--"],
            "gemini": ["-s", "user", "par5"],
            "pi": ["par5", "--exposure", "direct", "--"],
        }.get(client, ["par5", "--"])
        self.execute(client, "mcp", "add", *how, self.binary)

    def requests(self):
        """The body of each request that the model API has had, as JSON text."""
        entries = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [json.dumps(entry["body"]) for entry in entries if entry["method"] == "POST"]

    def tools_offered(self):
        """By any request, of any of the APIs."""
        bodies = map(json.loads, self.requests())
        return [name for body in bodies for name in tools_in(body)]

    def bytes_sent(self):
        """The size of all those bodies, as compact JSON."""
        compact = (json.dumps(json.loads(body), separators=(",", ":"), ensure_ascii=False) for body in self.requests())
        return sum(len(body.encode()) for body in compact)

    def files(self):
        return sorted(path.name for path in self.work.iterdir() if path.name != ".git")


def hand_over(folder):
    if UNPRIVILEGED:
        # Files may vanish under it while a CLI is running.
        subprocess.run(["chown", "-hR", "65534:65534", folder], stderr=subprocess.DEVNULL, check=False)
