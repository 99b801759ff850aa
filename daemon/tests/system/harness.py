"""The binary, a running daemon, and the demo's vectors."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import quote

import httpx
import numpy as np
from corpus import DIMENSION

WORKSPACE = Path(__file__).parents[3]
BINARY = os.environ.get("SOTTOVEC_BINARY", WORKSPACE / "target/debug/sottovec")
SAMPLE = WORKSPACE / "daemon/sample"

LIMITS = {
    "default": (),
    "oram": ("--resident-limit", "0", "--delta-limit", "64KiB"),
}
WAIT_SECONDS_MAX = 60


class Sottovec:
    """The binary, with a home folder of its own."""

    def __init__(self, home):
        inherited = os.environ.items()
        self.environment = {k: v for k, v in inherited if not k.startswith("SOTTOVEC_")}
        self.environment["SOTTOVEC_HOME"] = str(home)

    def run(self, *arguments):
        return subprocess.run(
            [BINARY, *arguments],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    def output(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal_to_serve(self, *arguments):
        result = self.run("serve", "--listen", "127.0.0.1:0", *arguments)
        assert result.returncode == 1, result.stderr
        return result.stderr

    @contextlib.contextmanager
    def serve(self, *arguments):
        """Yields a daemon's URL, and ends it with SIGKILL."""
        with Daemon(self, *arguments) as daemon:
            yield daemon.url


class Daemon:
    """A daemon on loopback, which keeps its port when it restarts."""

    def __init__(self, sottovec, *arguments):
        self.sottovec, self.arguments, self.port = sottovec, arguments, 0
        self.is_oblivious = "--resident-limit" in arguments

    def __enter__(self):
        command = [BINARY, "serve", "--listen", f"127.0.0.1:{self.port}"]
        # A pipe that nobody reads would fill up, and stop the daemon.
        with tempfile.NamedTemporaryFile() as log:
            self.process = subprocess.Popen(
                [*command, *self.arguments], env=self.sottovec.environment, stderr=log
            )
            try:
                self.port = wait_for(lambda: self.logged_port(Path(log.name)))
            except BaseException:
                self.__exit__()
                raise
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, verify=False)
        return self

    def __exit__(self, *_):
        # Each new client asks for the version on a thread of its own.
        for thread in threading.enumerate():
            if "compatibility" in thread.name:
                thread.join()
        self.process.kill()
        self.process.wait()

    def logged_port(self, log):
        assert self.process.poll() is None, log.read_text()
        found = re.search(r"listening on http://127\.0\.0\.1:(\d+)\n", log.read_text())
        return found and int(found[1])

    def result(self, method, path, json=None, **options):
        reply = self.http.request(method, path, json=json, **options)
        assert reply.status_code == 200, reply.text
        return reply.json()["result"]

    def merge(self):
        """Moves every point into its snapshot: behind ORAM, if the limits say so."""
        for collection in self.result("GET", "/collections")["collections"]:
            path = f"/collections/{quote(collection['name'])}"
            self.result("POST", f"{path}/compact")
            info = self.result("GET", path)
            if info["points_count"]:
                assert info["config"]["sottovec"]["resident"] != self.is_oblivious

    def restart(self):
        """Kills the daemon, so that it has only its snapshots and logs to go by."""
        self.http.close()
        self.__exit__()
        self.__enter__()
        wait_for(lambda: self.http.get("/readyz").status_code == 200)

    def through_every_place(self):
        """Yields with the latest writes in memory, replayed from the log, and merged."""
        yield
        self.restart()
        yield
        self.merge()
        yield


def run_quick_start(heading, daemon, **variables):
    """Runs the example under this heading of the docs, against this daemon."""
    section = (WORKSPACE / "docs/clients.md").read_text().split(f"## {heading}\n")[1]
    example = section.split("```python\n")[1].split("```")[0]
    assert "6333" in example
    example = example.replace("6333", str(daemon.port)).replace("1536", str(DIMENSION))
    exec(example, variables)  # noqa: S102 (the text is this repository's own)


def wait_for(condition):
    deadline = time.monotonic() + WAIT_SECONDS_MAX
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the daemon did not get there in time"
        time.sleep(0.005)
    return outcome


class Sample:
    """The demo's vectors, and their exact cosine similarities."""

    base_path, queries_path = SAMPLE / "base.npy", SAMPLE / "queries.npy"

    def __init__(self):
        self.base = np.load(self.base_path).astype(np.float64)
        self.queries = np.load(self.queries_path).astype(np.float64)
        self.similarities = unit(self.queries) @ unit(self.base).T

    def recall(self, ids_by_query):
        nearest = np.argsort(-self.similarities)[:, :10]
        pairs = zip(ids_by_query, nearest, strict=True)
        return np.mean([len(set(ids) & set(true)) / 10 for ids, true in pairs])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
