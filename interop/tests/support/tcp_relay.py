"""A port on loopback that leads to a server, as a forwarded port does, and that can be made to fail."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread


class TcpRelay:
    def __init__(self, listener: socket.socket, target: int) -> None:
        self.url = f"opc.tcp://127.0.0.1:{listener.getsockname()[1]}"
        self.target = target
        # While set, bytes are dropped and no connection is closed.
        self.silent = False
        # What is passed on for each piece that arrives.
        self.alter: Callable[[bytes], bytes] = bytes
        # Every byte that clients have sent.
        self.sent = bytearray()
        self._listener = listener
        self._sockets: list[socket.socket] = []
        Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self.target))
                self._sockets += [client, server]
                Thread(target=self._forward, args=(client, server, self.sent), daemon=True).start()
                Thread(target=self._forward, args=(server, client, bytearray()), daemon=True).start()

    def _forward(self, source: socket.socket, sink: socket.socket, record: bytearray) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                record += data
                if not self.silent:
                    sink.sendall(self.alter(data))
            if not self.silent:
                sink.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        for one in [self._listener, *self._sockets]:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()


@contextmanager
def tcp_relay(target: int) -> Iterator[TcpRelay]:
    relay = TcpRelay(socket.create_server(("127.0.0.1", 0)), target)
    try:
        yield relay
    finally:
        relay.close()
