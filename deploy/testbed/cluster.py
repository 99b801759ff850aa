"""A sottovec cluster on loopback, in the simulated TEE, with its owner and a proxy."""

import base64
import http.client
import json
import os
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, Self

from .servers import Etcd, Process, SeaweedFs, free_port, wait_until

_TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or Path(__file__).resolve().parents[2] / "target")
BINARY = Path(os.environ.get("SOTTOVEC_BINARY") or _TARGET / "debug/sottovec").resolve()


class Reply(NamedTuple):
    status: int
    body: bytes

    @property
    def result(self) -> Any:
        if self.status != 200:
            raise RuntimeError(f"the request got {self.status}: {self.error}")
        return json.loads(self.body)["result"]

    @property
    def error(self) -> str:
        return str(json.loads(self.body)["status"]["error"]) if self.status != 200 else ""


def exchange(
    address: str, method: str, path: str, body: object = None, key: str | None = None
) -> Reply:
    """One request on a connection of its own. A body is sent as JSON, unless it is bytes."""
    with closing(http.client.HTTPConnection(address, timeout=600)) as connection:
        text = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, text, {"api-key": key} if key else {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.read())


class Listener(Process):
    """A node or a proxy, which keeps its port when it restarts."""

    def __init__(
        self, name: str, arguments: Sequence[str], folder: Path, environment: Mapping[str, str]
    ) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        command = [str(BINARY), *arguments, "--listen", self.address]
        super().__init__(name, command, folder, environment)

    def start(self) -> None:
        starts = self.log().count("listening on")
        super().start()
        self._wait_until_ready(lambda: self.log().count("listening on") > starts)


class Proxy(Listener):
    key: str

    def request(self, method: str, path: str, body: object = None, key: str = "") -> Reply:
        """With the admin's key, unless another is given."""
        return exchange(self.address, method, path, body, key or self.key)

    def wait_until_ready(self, seconds: float = 60) -> float:
        return wait_until(
            "every shard is ready", lambda: self.request("GET", "/readyz").status == 200, seconds
        )


class Cluster:
    """Has an owner, a prefix in the store and keys in etcd of its own. `with` ends its processes."""

    def __init__(self, folder: Path, etcd: Etcd, store: SeaweedFs, *node_flags: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.etcd, self.store = folder, etcd, store
        self.prefix = uuid.uuid4().hex
        self.nodes: list[Listener] = []
        self.node_flags, self._running = node_flags, ExitStack()
        self._owner_files = "--key-file", "owner.key", "--policy", "policy.toml"
        self.owner = self.output("owner", "init", "--simulated", *self._owner_files).strip()
        self.admin_key = self.output("owner", "admin-key", "--key-file", "owner.key").strip()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def launch(self, nodes: int, shards: int, *proxy_flags: str) -> Proxy:
        """Adds so many nodes, makes the cluster, and returns a proxy once the shards are spread."""
        for _ in range(nodes):
            self.add_node()
        self.unlock("--init", "--shards", str(shards))
        proxy = self.add_proxy(*proxy_flags)
        self.wait_until_spread(proxy, shards)
        return proxy

    def node(self, *flags: str, etcd: str = "", **variables: str) -> Listener:
        """One that is not started, and reaches etcd at its usual URL or at these."""
        name = f"node-{len(self.nodes)}"
        arguments = [
            *("serve", "--tee", "simulated", "--sim-host-data", self.owner),
            *("--store", f"s3://{self.store.bucket}/{self.prefix}"),
            *("--etcd", etcd or self.etcd.url),
            *("--volume", f"{name}.volume", *self.node_flags, *flags),
        ]
        return Listener(name, arguments, self.folder, self.store.environment | variables)

    def add_node(self, node: Listener | None = None) -> Listener:
        self.nodes.append(self._running.enter_context(node or self.node()))
        return self.nodes[-1]

    def add_proxy(self, *flags: str, home: str = "home") -> Proxy:
        arguments = ["proxy", *self._upstream(), "--policy", "policy.toml", *flags]
        proxy = Proxy(f"proxy-{free_port()}", arguments, self.folder, {"SOTTOVEC_HOME": home})
        proxy.key = self.admin_key
        return self._running.enter_context(proxy)

    def unlock(self, *flags: str, home: str = "home") -> str:
        return self.output("unlock", *self._upstream(), *self._owner_files, *flags, home=home)

    def watch(self) -> Process:
        command = [str(BINARY), "unlock", "--watch", *self._upstream(), *self._owner_files]
        watcher = Process("owner", command, self.folder, {"SOTTOVEC_HOME": "home"})
        return self._running.enter_context(watcher)

    def output(self, *arguments: str, home: str = "home", **variables: str) -> str:
        """Runs a command, and raises with what it said if it fails."""
        environment = os.environ | {"SOTTOVEC_HOME": home} | variables
        command = [str(BINARY), *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def through(self, proxy: Proxy, *arguments: str, key: str = "", **variables: str) -> str:
        """Runs a client's command."""
        variables |= {"SOTTOVEC_URL": f"http://{proxy.address}"}
        return self.output(*arguments, SOTTOVEC_API_KEY=key or proxy.key, **variables)

    def ask_etcd(self, route: str, **fields: object) -> Any:
        """Through etcd's JSON gateway, which takes keys and values in base64."""
        body = {
            name: base64.b64encode(value).decode() if isinstance(value, bytes) else value
            for name, value in fields.items()
        }
        reply = exchange(self.etcd.url.removeprefix("http://"), "POST", f"/v3/{route}", body)
        if reply.status != 200:
            raise RuntimeError(f"etcd answered {reply.status}: {reply.body!r}")
        return json.loads(reply.body)

    def shard_key(self, shard: object) -> bytes:
        return f"/sottovec/{self.owner}/shards/{shard}".encode()

    def holders(self) -> dict[int, str]:
        """The address that etcd has for each shard that is held."""
        found = self.ask_etcd("kv/range", key=self.shard_key(""), range_end=self.shard_key("~"))
        pairs = (
            [base64.b64decode(kv[n]).decode() for n in ("key", "value")]
            for kv in found.get("kvs", [])
        )
        return {int(key.rpartition("/")[2]): address for key, address in pairs}

    def wait_until_spread(self, proxy: Proxy, shards: int, seconds: float = 60) -> None:
        def is_spread() -> bool:
            holders, running = list(self.holders().values()), sum(n.running for n in self.nodes)
            shares = [holders.count(address) for address in set(holders)]
            is_whole = len(holders) == shards and len(shares) == min(running, shards)
            is_even = is_whole and max(shares) - min(shares) <= 1
            return is_even and proxy.request("GET", "/readyz").status == 200

        wait_until("the shards are spread evenly, and ready", is_spread, seconds)

    def objects(self, shard: object = "") -> dict[str, int]:
        """The size of each of its objects, or of one shard's, by key."""
        folder = f"{self.prefix}/shards/{shard}/" if shard != "" else f"{self.prefix}/"
        return {key: size for key, size in self.store.objects().items() if key.startswith(folder)}

    def _upstream(self) -> tuple[str, str]:
        return "--upstream", ",".join(node.address for node in self.nodes)
