"""Tests of the built binary that need root or Python. `.ci/run` runs them."""

import contextlib
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

WORKSPACE = Path(__file__).parents[3]
BINARY = os.environ.get("SOTTOVEC_BINARY", WORKSPACE / "target/debug/sottovec")
SAMPLE = WORKSPACE / "daemon/sample"


class Sottovec:
    """The binary, with a home folder of its own."""

    def __init__(self, home):
        self.environment = os.environ | {"SOTTOVEC_HOME": str(home)}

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
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", *arguments]
        with subprocess.Popen(
            command, env=self.environment, stderr=subprocess.PIPE, text=True
        ) as daemon:
            try:
                log = ""
                while "listening on " not in log:
                    line = daemon.stderr.readline()
                    assert line, log
                    log += line
                yield log.split("listening on ")[1].strip()
            finally:
                daemon.kill()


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


@pytest.fixture
def sottovec(tmp_path):
    return Sottovec(tmp_path / "home")


@pytest.fixture(scope="session")
def sample():
    return Sample()
