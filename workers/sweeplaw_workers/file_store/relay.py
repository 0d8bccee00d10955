"""Access to the server's file store from a node that cannot open it: a small HTTP server, and its client.

It runs in the server process, so transfers pass through neither the scheduler nor Ray.
"""

import hmac
import json
import re
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import NamedTuple

from sweeplaw_trainers.contract.files import CHUNK_BYTES, FileStore

_KEY = re.compile(r"(\w[\w-]{0,99}/)?\w[\w-]{0,99}", re.ASCII)
_MAX_CONCURRENT_TRANSFERS = 8
"""Each holds one chunk in memory."""
_TIMEOUT_SECONDS = 60


class RelayAddress(NamedTuple):
    host: str
    port: int
    token: str


class RelayServer(ThreadingHTTPServer):
    """Serves `store` on a free port of `host`, on a background thread, until `close` is called."""

    request_queue_size = socket.SOMAXCONN

    def __init__(self, store: FileStore, host: str) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), _RequestHandler)
        self.store = store
        self.address = RelayAddress(host, self.socket.getsockname()[1], secrets.token_hex(32))
        self.transfers = threading.Semaphore(_MAX_CONCURRENT_TRANSFERS)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="file relay", daemon=True).start()

    def server_bind(self) -> None:
        """HTTPServer's own method also makes a reverse DNS lookup."""
        TCPServer.server_bind(self)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    server: RelayServer
    protocol_version = "HTTP/1.1"
    timeout = _TIMEOUT_SECONDS
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        """`/` returns the free capacity."""
        store = self.server.store
        self._respond(lambda key: store.get(key) if key else json.dumps(store.get_free_bytes()).encode())

    def do_PUT(self) -> None:
        def put(key: str) -> bytes:
            size = int(self.headers.get("Content-Length", -1))
            if not (key and 0 <= size <= CHUNK_BYTES) or len(content := self.rfile.read(size)) != size:
                raise ValueError
            self.server.store.put(key, content)
            return b""

        self._respond(put)

    def do_DELETE(self) -> None:
        def delete(key: str) -> bytes:
            self.server.store.delete([key] if key else [])
            return b""

        self._respond(delete)

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _respond(self, operation: Callable[[str], bytes | None]) -> None:
        key = self.path.removeprefix("/")
        expected = f"Bearer {self.server.address.token}".encode()
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), expected):
            return self._send(HTTPStatus.UNAUTHORIZED)
        if key and not _KEY.fullmatch(key):
            return self._send(HTTPStatus.BAD_REQUEST)
        with self.server.transfers:
            try:
                content = operation(key)
            except ValueError:
                return self._send(HTTPStatus.BAD_REQUEST)
            except OSError as error:
                return self._send(HTTPStatus.SERVICE_UNAVAILABLE, (error.strerror or str(error)).encode())
            return self._send(HTTPStatus.NOT_FOUND) if content is None else self._send(HTTPStatus.OK, content)

    def _send(self, status: HTTPStatus, content: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if status != HTTPStatus.OK:
            self.send_header("Connection", "close")  # The request's body may be unread.
        self.end_headers()
        self.wfile.write(content)


class RelayClient(FileStore):
    def __init__(self, address: RelayAddress) -> None:
        self._address = address
        self._idle_connections: deque[tuple[HTTPConnection, float]] = deque()
        """With the time of their last use. A new connection for each chunk would stay in TCP slow start."""

    def put(self, key: str, content: bytes) -> None:
        self._request("PUT", key, content)

    def get(self, key: str) -> bytes | None:
        return self._request("GET", key)

    def delete(self, keys: Collection[str]) -> None:
        for key in keys:
            self._request("DELETE", key)

    def get_free_bytes(self) -> float:
        return json.loads(self._request("GET", "") or b"0")

    def _request(self, method: str, key: str, body: bytes | None = None) -> bytes | None:
        connection = self._take_connection()
        try:
            connection.request(method, f"/{key}", body, {"Authorization": f"Bearer {self._address.token}"})
            response = connection.getresponse()
            content = response.read()
        except (HTTPException, OSError) as error:
            connection.close()
            raise ConnectionError(f"the server's file relay is unreachable: {error}") from error
        self._idle_connections.append((connection, time.monotonic()))
        if response.status == HTTPStatus.NOT_FOUND and method == "GET":
            return None
        if response.status != HTTPStatus.OK:
            raise OSError(
                f"the file relay returned {response.status}: {content[:200].decode(errors='replace')}"
            )
        return content

    def _take_connection(self) -> HTTPConnection:
        with suppress(IndexError):
            connection, used_at = self._idle_connections.pop()
            if time.monotonic() - used_at < _TIMEOUT_SECONDS / 2:
                return connection
            connection.close()
        return HTTPConnection(self._address.host, self._address.port, timeout=_TIMEOUT_SECONDS)
