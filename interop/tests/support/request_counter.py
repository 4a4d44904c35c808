"""A loopback relay that counts the OPC UA requests that pass through it."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

# The last chunk of a request: for a service, or for opening a channel.
REQUESTS = (b"MSGF", b"OPNF")
HEADER_BYTES = 8


@contextmanager
def count_requests(server_url: str) -> Iterator[tuple[str, list[bytes]]]:
    """Gives the relay's URL, and a list that grows by one entry for each request."""
    seen: list[bytes] = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", urlsplit(server_url).port or 0)) as server:
                pending = b""
                while True:
                    source = select.select([self.request, server], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    if source is server:
                        self.request.sendall(data)
                        continue
                    pending += data
                    while len(pending) >= max(HEADER_BYTES, size := int.from_bytes(pending[4:8], "little")):
                        if pending[:4] in REQUESTS:
                            seen.append(pending[:4])
                        pending = pending[size:]
                    server.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield f"opc.tcp://127.0.0.1:{relay.server_address[1]}", seen
        finally:
            relay.shutdown()
