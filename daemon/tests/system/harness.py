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

    def listen(self, port, *arguments):
        """Starts a daemon or a proxy, and returns its process and its port."""
        command = [BINARY, *arguments, "--listen", f"127.0.0.1:{port}"]
        # A pipe that nobody reads would fill up, and stop the process.
        with tempfile.NamedTemporaryFile() as log:
            process = subprocess.Popen(command, env=self.environment, stderr=log)
            try:
                return process, wait_for(lambda: logged_port(process, Path(log.name)))
            except BaseException:
                end(process)
                raise

    @contextlib.contextmanager
    def serve(self, *arguments):
        """Yields a daemon's URL, and ends it with SIGKILL."""
        with Daemon(self, *arguments) as daemon:
            yield daemon.url


def logged_port(process, log):
    assert process.poll() is None, log.read_text()
    found = re.search(r"listening on \S+://127\.0\.0\.1:(\d+)\n", log.read_text())
    return found and int(found[1])


def end(process):
    process.kill()
    process.wait()


def wait_for_version_checks():
    """Each new client asks for the version on a thread of its own."""
    for thread in threading.enumerate():
        if "compatibility" in thread.name:
            thread.join()


class Daemon:
    """A daemon on loopback, which keeps its port when it restarts."""

    def __init__(self, sottovec, *arguments):
        self.sottovec, self.arguments, self.port = sottovec, arguments, 0
        self.is_oblivious = "--resident-limit" in arguments

    def __enter__(self):
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"
        # All that a client is told.
        self.access = {"url": self.url}
        self.http = httpx.Client(base_url=self.url, timeout=120, verify=False)
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process, self.port = self.sottovec.listen(
            self.port, "serve", *self.arguments
        )

    def kill(self):
        wait_for_version_checks()
        end(self.process)

    def upstream(self):
        return "--upstream", f"127.0.0.1:{self.port}"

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


class AttestedDaemon(Daemon):
    """A daemon in the simulated TEE. Its URL is that of a proxy, which outlives it."""

    def __init__(self, sottovec, folder, *arguments):
        self.key_file = "--key-file", folder / "owner.key"
        self.policy = "--policy", folder / "policy.toml"
        self.volume = Path(sottovec.environment["SOTTOVEC_HOME"]) / "volume"
        init = "owner", "init", "--simulated", *self.key_file, *self.policy
        tee = "--tee", "simulated", "--sim-host-data", sottovec.output(*init).strip()
        super().__init__(sottovec, *tee, "--report-interval-ms", "0", *arguments)

    def __enter__(self):
        key = self.sottovec.output("owner", "admin-key", *self.key_file).strip()
        with contextlib.ExitStack() as running:
            self.start()
            running.callback(self.kill)
            self.unlock("--init")
            self.proxy, port = self.sottovec.listen(0, "proxy", *self.upstream())
            running.pop_all()
        self.url = f"http://127.0.0.1:{port}"
        self.access = {"url": self.url, "api_key": key}
        self.http = httpx.Client(
            base_url=self.url, headers={"api-key": key}, timeout=120, verify=False
        )
        return self

    def __exit__(self, *_):
        self.kill()
        end(self.proxy)

    def upstream(self):
        return *super().upstream(), *self.policy

    def unlock(self, *arguments):
        self.sottovec.output("unlock", *self.upstream(), *self.key_file, *arguments)

    def restart(self):
        self.kill()
        self.start()
        self.unlock()
        # Not even the first request may fail on a connection to the old process.
        wait_for(self.is_ready)

    def is_ready(self):
        reply = self.http.get("/readyz")
        assert reply.status_code in (200, 503), reply.text
        return reply.is_success


class ShardedDaemon(Daemon):
    """Three shards on two nodes, behind a proxy."""

    SHARDS = 3

    def __init__(self, sottovec, cluster):
        self.sottovec, self.cluster, self.is_oblivious = sottovec, cluster, True

    def __enter__(self):
        self.proxy = self.cluster.launch(nodes=2, shards=self.SHARDS)
        self.url, key = f"http://{self.proxy.address}", self.proxy.key
        self.access = {"url": self.url, "api_key": key}
        self.http = httpx.Client(
            base_url=self.url, headers={"api-key": key}, timeout=120, verify=False
        )
        return self

    def __exit__(self, *_):
        wait_for_version_checks()

    def restart(self):
        """Every shard is opened anew from the store, and most by another node."""
        for node in self.cluster.nodes:
            node.stop()
            node.start()
            self.cluster.unlock()
        self.cluster.wait_until_spread(self.proxy, self.SHARDS)


class EncryptingProxy:
    """A proxy with a cryptographic backend, before a daemon that is running."""

    def __init__(self, daemon, backend):
        self.daemon, self.backend = daemon, backend

    def __enter__(self):
        arguments = "proxy", *self.daemon.upstream(), "--backend", self.backend
        self.process, self.port = self.daemon.sottovec.listen(0, *arguments)
        self.url = f"http://127.0.0.1:{self.port}"
        self.access = self.daemon.access | {"url": self.url}
        return self

    def __exit__(self, *_):
        wait_for_version_checks()
        end(self.process)


def run_quick_start(heading, daemon, **variables):
    """Runs the example under this heading of the docs, against this daemon."""
    section = (WORKSPACE / "docs/clients.md").read_text().split(f"## {heading}\n")[1]
    example = section.split("```python\n")[1].split("```")[0]
    assert "6333" in example
    if key := daemon.access.get("api_key"):
        url = '"http://127.0.0.1:6333"'
        example = example.replace(f"url={url}", f'url={url}, api_key="{key}"').replace(
            '"host": "127.0.0.1", "port": 6333', f'"url": {url}, "api_key": "{key}"'
        )
    port = str(httpx.URL(daemon.url).port)
    numbers = {"6333": port, "1536": str(DIMENSION)}
    example = re.sub(r"\b(6333|1536)\b", lambda found: numbers[found[0]], example)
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
