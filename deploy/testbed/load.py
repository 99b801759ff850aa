"""A bounded load of writes and searches, which knows what every answer must hold."""

import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, Self

from .cluster import Proxy, Reply

_COLLECTION = "/collections/drill"
_DIMENSION = 16
# So many fixed points lie on every shard, but with odds of one in a billion.
_LANDMARKS = 128
_BATCH = 8
_PAUSE_SECONDS = 0.1
_WRITES_MAX = 5_000
# All that a fault may turn a request into.
_FAILURES = (500, 502, 503)


def _point(number: int) -> dict[str, Any]:
    generator = random.Random(number)
    vector = [generator.randrange(-64, 64) / 8 for _ in range(_DIMENSION)]
    return {"id": number, "vector": vector, "payload": {"landmark": number < _LANDMARKS}}


class Load:
    """`with` runs it. Whatever breaks a promise is put in `violations`."""

    def __init__(self, proxy: Proxy) -> None:
        self.violations: list[str] = []
        self.outcomes: Counter[tuple[str, int]] = Counter()
        self._proxy, self._stop = proxy, threading.Event()
        self._batches = itertools.count(_LANDMARKS, _BATCH)
        self._acknowledged = list(range(_LANDMARKS))
        steps = self.write, self.write, self.search
        self._threads = [
            threading.Thread(target=self._repeat, args=(s,), daemon=True) for s in steps
        ]

    def __enter__(self) -> Self:
        settings = {"vectors": {"size": _DIMENSION, "distance": "Euclid"}}
        points = {"points": [_point(number) for number in range(_LANDMARKS)]}
        for path, body in ("", settings), ("/points", points):
            if (reply := self._proxy.request("PUT", _COLLECTION + path, body)).status != 200:
                raise RuntimeError(reply.error)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def write(self) -> bool:
        first = next(self._batches)
        numbers = range(first, first + _BATCH)
        if not self._ask("writes", "PUT", "/points", {"points": [_point(n) for n in numbers]}):
            return False
        self._acknowledged.extend(numbers)
        return True

    def search(self) -> bool:
        """Finds every landmark, and then counts at least the points that were acknowledged."""
        landmarks = {"must": {"key": "landmark", "match": {"value": True}}}
        query = {"query": _point(0)["vector"], "filter": landmarks, "limit": 2 * _LANDMARKS}
        if not (found := self._ask("searches", "POST", "/points/query", query)):
            return False
        if sorted(hit["id"] for hit in found.result["points"]) != list(range(_LANDMARKS)):
            self.violations.append(f"a search found {len(found.result['points'])} of {_LANDMARKS}")
        least = len(self._acknowledged)
        counted = self._ask("counts", "POST", "/points/count", {})
        if counted and counted.result["count"] < least:
            self.violations.append(f"{counted.result['count']} points were counted of {least}")
        return counted is not None

    def check_every_point(self) -> int:
        """Returns the number of points that were acknowledged."""
        stored: dict[int, object] = {}
        request = {"limit": 2_000, "with_vector": True, "offset": 0}
        while request["offset"] is not None:
            page = self._proxy.request("POST", f"{_COLLECTION}/points/scroll", request).result
            stored |= {point["id"]: point for point in page["points"]}
            request["offset"] = page["next_page_offset"]
        if lost := [n for n in self._acknowledged if n not in stored]:
            self.violations.append(f"{len(lost)} acknowledged points are lost, such as {lost[0]}")
        if wrong := [n for n, point in stored.items() if point != _point(n)]:
            self.violations.append(f"{len(wrong)} points are wrong, such as {wrong[0]}")
        return len(self._acknowledged)

    def _ask(self, kind: str, method: str, path: str, body: object) -> Reply | None:
        reply = self._proxy.request(method, _COLLECTION + path, body)
        self.outcomes[kind, reply.status] += 1
        if reply.status not in (200, *_FAILURES):
            self.violations.append(f"one of the {kind} got {reply.status}: {reply.error}")
        return reply if reply.status == 200 else None

    def _repeat(self, step: Callable[[], bool]) -> None:
        try:
            for _ in range(_WRITES_MAX):
                if self._stop.wait(_PAUSE_SECONDS):
                    return
                step()
        except Exception as error:  # noqa: BLE001 (a thread that dies must fail the drill)
            self.violations.append(f"the load broke off: {error!r}")
