"""Real servers for tests and drills: on loopback, on free ports, and each in a folder."""

import fcntl
import http.client
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import time
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

_CHECKOUT = Path(__file__).resolve().parents[2]
_HOST = "127.0.0.1"
_PACKAGES = {
    "etcd": "etcd",
    "etcdctl": "etcd",
    "kube-apiserver": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "protoc": "libprotobuf",
    "weed": "seaweedfs",
}

# The kernel kills a child when the *thread* that started it ends, so one lasting thread starts all.
_starter = ThreadPoolExecutor(max_workers=1)
_ports_given: set[int] = set()


def program(name: str) -> Path:
    """The program from PATH, or else from conda-forge, installed under the target folder."""
    if found := shutil.which(name):
        return Path(found).absolute()
    if name not in _PACKAGES:
        raise RuntimeError(f"{name} is not on PATH, and no package is known to hold it")
    package = _PACKAGES[name]
    servers = Path(os.environ.get("CARGO_TARGET_DIR") or _CHECKOUT / "target").resolve() / "servers"
    prefix = servers / package
    path, done = prefix / "bin" / name, prefix / ".installed"
    servers.mkdir(parents=True, exist_ok=True)
    with (servers / f"{package}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if done.exists():
            return path
        if not shutil.which("micromamba"):
            raise RuntimeError(
                f"{name} is not on PATH. Put it there, or install micromamba, "
                f"which will fetch {package} from conda-forge"
            )
        shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, *channel, package], check=True)
        done.touch()
    return path


def free_port() -> int:
    """A port that is free on loopback, and that no earlier call returned."""
    # Below the ephemeral range, or a client could take it while its server restarts.
    for port in random.SystemRandom().sample(range(20000, 32768), 1000):
        if port in _ports_given:
            continue
        with socket.socket() as trial:
            try:
                trial.bind((_HOST, port))
            except OSError:
                continue
        _ports_given.add(port)
        return port
    raise RuntimeError("no port is free")


def wait_until(what: str, holds: Callable[[], bool], seconds: float = 60) -> float:
    """Returns the seconds waited, or raises TimeoutError. What `holds` raises is not caught."""
    began = time.monotonic()
    while not holds():
        if time.monotonic() - began > seconds:
            raise TimeoutError(f"waited {seconds:g} s in vain: {what}")
        time.sleep(0.05)
    return time.monotonic() - began


class Process:
    """A child that cannot outlive this script. `with` starts it, and kills it afterwards.

    It runs in `folder`, and appends its output to `name`.log there. `environment` adds to this
    script's own, less its proxy and AWS variables, which could lead a test to a real service.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        folder: Path,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.command = [str(word) for word in command]
        self.folder = folder.absolute()
        self._variables = dict(environment or {})
        self._log = self.folder / f"{name}.log"
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        if self.running:
            raise RuntimeError(f"{self.name} is running already")
        self.folder.mkdir(parents=True, exist_ok=True)
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy") and not name.startswith("AWS_")
        }
        with self._log.open("ab") as log:
            self._child = _starter.submit(
                lambda: subprocess.Popen(
                    ["setpriv", "--pdeathsig", "KILL", "--", *self.command],
                    cwd=self.folder,
                    env=inherited | self._variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            ).result()

    def kill(self) -> None:
        """SIGKILL, if it runs, and waits for the end."""
        if self._child:
            self._child.kill()
            self._child.wait()

    def stop(self) -> int:
        """SIGTERM, and waits up to a minute for the end. Returns the exit status."""
        child = self._started()
        child.terminate()
        self.resume()  # A frozen process would never see the signal.
        try:
            return child.wait(60)
        finally:
            self.kill()

    def freeze(self) -> None:
        self._started().send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._started().send_signal(signal.SIGCONT)

    def restart(self) -> None:
        """Kills it, if it runs, and starts it."""
        self.kill()
        self.start()

    def log(self) -> str:
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def _started(self) -> subprocess.Popen[bytes]:
        if not self._child:
            raise RuntimeError(f"{self.name} was never started")
        return self._child

    def _wait_until_ready(self, answers: Callable[[], bool]) -> None:
        last_failure = ""

        def ready() -> bool:
            nonlocal last_failure
            if (status := self._started().poll()) is not None:
                raise RuntimeError(f"{self.name} exited with status {status}")
            try:
                return answers()
            except (OSError, http.client.HTTPException) as failure:
                last_failure = str(failure)
                return False

        try:
            wait_until(f"{self.name} is ready", ready)
        except BaseException as error:
            self.kill()
            error.add_note(f"{self.log()[-4000:]}\n{last_failure}")
            raise


def _request(
    url: str, method: str, path: str, body: bytes | None = None, seconds: float = 60
) -> bytes:
    # Not urllib, which would obey this script's proxy variables.
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=seconds)
    try:
        connection.request(method, path, body)
        reply = connection.getresponse()
        content = reply.read()
    finally:
        connection.close()
    if reply.status >= 300:
        kind = FileNotFoundError if reply.status == 404 else OSError
        raise kind(f"{method} {url}{path} answered {reply.status}: {content[:300]!r}")
    return content


class Etcd(Process):
    """One member. Its ports and data stay the same across restarts.

    With `tls`, it also serves `secure_url` with `server.pem` in its folder, to the clients that
    `authority.pem` there has certified.
    """

    def __init__(self, folder: Path, tls: bool = False) -> None:
        self.url = f"http://{_HOST}:{free_port()}"
        self.secure_url = f"https://{_HOST}:{free_port()}"
        peer = f"http://{_HOST}:{free_port()}"
        flags = {
            "data-dir": "etcd-data",
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            # A tenth of the defaults: it starts sooner, and grants leases as short as a second.
            "heartbeat-interval": 10,
            "election-timeout": 100,
        }
        if tls:
            flags |= {
                "listen-client-urls": f"{self.url},{self.secure_url}",
                "cert-file": "server.pem",
                "key-file": "server.pem",
                "trusted-ca-file": "authority.pem",
                "client-cert-auth": "true",
            }
        command = [str(program("etcd")), *(f"--{k}={v}" for k, v in flags.items())]
        super().__init__("etcd", command, folder)

    def start(self) -> None:
        super().start()
        self._wait_until_ready(lambda: b'"true"' in _request(self.url, "GET", "/health", seconds=5))


class _Weed(Process):
    """Some of SeaweedFS's services, in one process."""

    def __init__(self, name: str, flags: Mapping[str, object], folder: Path) -> None:
        flags = {"dir": f"{name}-data", "ip": _HOST, "ip.bind": _HOST, **flags}
        command = [str(program("weed")), "server", *(f"-{k}={v}" for k, v in flags.items())]
        super().__init__(name, command, folder)
        # It also listens on sockets in /tmp, which no flag moves, and leaves them behind.
        self._sockets = [
            Path(f"/tmp/seaweedfs-{flag.replace('.port', '').replace('.', '-')}-{value}.sock")
            for flag, value in flags.items()
            if flag.endswith((".port", ".port.grpc"))
        ]

    def start(self) -> None:
        (self.folder / f"{self.name}-data").mkdir(parents=True, exist_ok=True)
        super().start()

    def kill(self) -> None:
        super().kill()
        for path in self._sockets:
            path.unlink(missing_ok=True)


class SeaweedFs(_Weed):
    """An S3 store with one bucket. Its ports and data stay the same across restarts.

    A master refuses writes for its first 15 s, and stores no objects. So it is a process of its
    own, which `kill` and `freeze` spare, and `stop` and the end of `with` do not.
    """

    def __init__(self, folder: Path) -> None:
        port, master_port, master_grpc = free_port(), free_port(), free_port()
        self.url = f"http://{_HOST}:{port}"
        self.bucket = "sottovec"
        self.environment = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.url,
        }
        master = {
            "volume": "false",
            "master.peers": "none",  # Or it waits for an election.
            "master.port": master_port,
            "master.port.grpc": master_grpc,
            "master.telemetry": "false",
            "master.volumePreallocate": "false",
            "master.volumeSizeLimitMB": 256,
        }
        self._master = _Weed("seaweedfs-master", master, folder)
        flags = {
            "master": "false",
            "master.peers": f"{_HOST}:{master_port}.{master_grpc}",
            "volume.port": free_port(),
            "volume.port.grpc": free_port(),
            "volume.max": 64,
            "volume.preStopSeconds": 0,
            "filer": "true",
            "filer.port": free_port(),
            "filer.port.grpc": free_port(),
            "s3": "true",
            "s3.config": "seaweedfs-identities.json",
            "s3.port": port,
            "s3.port.grpc": free_port(),
            "s3.port.iceberg": 0,
        }
        super().__init__("seaweedfs", flags, folder)

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._master.kill()

    def start(self) -> None:
        if not self._master.running:
            self._master.start()
        key = {
            "accessKey": self.environment["AWS_ACCESS_KEY_ID"],
            "secretKey": self.environment["AWS_SECRET_ACCESS_KEY"],
        }
        # Signatures are checked where they are given; this class's own requests have none.
        identities = [
            {"name": "signed", "credentials": [key], "actions": ["Admin"]},
            {"name": "anonymous", "actions": ["Admin"]},
        ]
        config = json.dumps({"identities": identities})
        (self.folder / "seaweedfs-identities.json").write_text(config)
        super().start()
        try:
            self._wait_until_ready(self._stores)
        except BaseException:
            self._master.kill()
            raise

    def stop(self) -> int:
        try:
            return super().stop()
        finally:
            self._master.kill()

    def objects(self) -> dict[str, int]:
        """The size of each object, by its key."""
        sizes: dict[str, int] = {}
        query = {"list-type": "2"}
        while True:
            path = f"/{self.bucket}?{urllib.parse.urlencode(query)}"
            page = ElementTree.fromstring(_request(self.url, "GET", path))
            for entry in page.iterfind("{*}Contents"):
                sizes[entry.findtext("{*}Key", "")] = int(entry.findtext("{*}Size", ""))
            if page.findtext("{*}IsTruncated") != "true":
                return sizes
            query["continuation-token"] = page.findtext("{*}NextContinuationToken", "")

    def get(self, key: str) -> bytes:
        """Raises FileNotFoundError if there is no such object."""
        return _request(self.url, "GET", self._path(key))

    def put(self, key: str, data: bytes) -> None:
        _request(self.url, "PUT", self._path(key), data)

    def delete(self, key: str) -> None:
        _request(self.url, "DELETE", self._path(key))

    def _path(self, key: str) -> str:
        return f"/{self.bucket}/{urllib.parse.quote(key)}"

    def _stores(self) -> bool:
        try:
            _request(self.url, "HEAD", f"/{self.bucket}")
        except FileNotFoundError:
            _request(self.url, "PUT", f"/{self.bucket}")
        key, data = ".ready", os.urandom(4096)
        # A new master lets the very first write through, and holds the second back.
        self.put(key, data)
        self.put(key, data)
        stored = self.get(key)
        self.delete(key)
        return stored == data
