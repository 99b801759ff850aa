"""The host's place before the object store: it sees each request, and can delay or change one."""

import http.client
import ssl
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from .servers import SeaweedFs, free_port


@dataclass
class Exchange:
    method: str
    path: str
    headers: dict[str, str]
    sent_bytes: int
    status: int | None = None


class StoreRelay:
    """`meddle` gets each request before the store does."""

    def __init__(self, store: SeaweedFs, tls: ssl.SSLContext | None = None) -> None:
        self.exchanges: list[Exchange] = []
        self.meddle: Callable[[Exchange], None] = lambda _: None
        relay, store_address = self, store.url.removeprefix("http://")

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def forward(self) -> None:
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                exchange = Exchange(self.command, self.path, headers, len(body))
                relay.exchanges.append(exchange)
                relay.meddle(exchange)
                try:
                    with closing(http.client.HTTPConnection(store_address)) as connection:
                        connection.request(self.command, self.path, body, exchange.headers)
                        reply = connection.getresponse()
                        content, exchange.status = reply.read(), reply.status
                    self.send_response_only(reply.status)
                    for name, value in reply.getheaders():
                        if name.lower() not in ("content-length", "transfer-encoding"):
                            self.send_header(name, value)
                    self.send_header("content-length", str(len(content)))
                    self.end_headers()
                    self.wfile.write(content)
                except (OSError, http.client.HTTPException):
                    self.close_connection = True

            do_GET = do_PUT = do_POST = do_DELETE = forward

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, *_: object) -> None:
                """Nodes are killed with connections open."""

        self._server = Server(("127.0.0.1", free_port()), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
