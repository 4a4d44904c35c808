"""A VXI-11 server made of python-vxi11's RPC and XDR classes, which relays to a simulator's raw socket."""

import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

with warnings.catch_warnings():
    # It imports xdrlib.
    warnings.simplefilter("ignore", DeprecationWarning)
    from vxi11 import rpc, vxi11  # type: ignore[import-untyped]

HOST = "127.0.0.1"
LINK = 7


@dataclass
class Relay:
    """The settings may be changed while it runs."""

    sim_port: int
    # The core channel's port.
    port: int = 0
    max_recv_size: int = 1 << 20
    # The most data in the answer to one device_read.
    chunk_size: int = 1 << 20
    # The most bytes in one RPC fragment.
    fragment_size: int = 1 << 24
    # Whether a reply keeps its line feed, besides being marked with END.
    line_feed: bool = True
    # An error code that the next device_read gives.
    read_error: int = 0
    # The names of the procedures that were called.
    calls: list[str] = field(default_factory=list)


class Core(rpc.Server):  # type: ignore[misc]
    """One client's core channel."""

    def __init__(self, relay: Relay) -> None:
        super().__init__(HOST, vxi11.DEVICE_CORE_PROG, vxi11.DEVICE_CORE_VERS, relay.port)
        self.packer, self.unpacker = vxi11.Packer(), vxi11.Unpacker(b"")
        self.relay = relay
        self.sim = socket.create_connection((HOST, relay.sim_port))
        self.sim.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.sim.makefile("rb")
        self.message = self.reply = b""

    def called(self, name: str) -> None:
        self.turn_around()
        self.relay.calls.append(name)

    def handle_10(self) -> None:
        *_, device = self.unpacker.unpack_create_link_parms()
        self.called("create_link")
        error = 0 if device == b"inst0" else vxi11.ERR_DEVICE_NOT_ACCESSIBLE
        self.packer.pack_create_link_resp((error, LINK, 0, self.relay.max_recv_size))

    def handle_11(self) -> None:
        link, _, _, flags, data = self.unpacker.unpack_device_write_parms()
        self.called("device_write")
        if link != LINK or len(data) > self.relay.max_recv_size:
            self.packer.pack_device_write_resp((vxi11.ERR_PARAMETER_ERROR, 0))
            return
        self.message += data
        if flags & vxi11.OP_FLAG_END:
            self.sim.sendall(self.message.removesuffix(b"\n") + b"\n")
            self.message = b""
        self.packer.pack_device_write_resp((0, len(data)))

    def handle_12(self) -> None:
        link, wanted, timeout_ms, *_ = self.unpacker.unpack_device_read_parms()
        self.called("device_read")
        error, self.relay.read_error = self.relay.read_error if link == LINK else vxi11.ERR_PARAMETER_ERROR, 0
        try:
            self.reply = self.reply or self.next_reply(timeout_ms)
        except TimeoutError:
            # A reader that has timed out cannot be used again.
            self.replies = self.sim.makefile("rb")
            error = vxi11.ERR_IO_TIMEOUT
        size = 0 if error else min(wanted, self.relay.chunk_size)
        data, self.reply = self.reply[:size], self.reply[size:]
        reason = vxi11.RX_END if data and not self.reply else vxi11.RX_REQCNT if len(data) == wanted else 0
        self.packer.pack_device_read_resp((error, reason, data))

    def handle_23(self) -> None:
        self.unpacker.unpack_device_link()
        self.called("destroy_link")
        self.packer.pack_device_error(0)

    def next_reply(self, timeout_ms: int) -> bytes:
        self.sim.settimeout(max(timeout_ms, 1) / 1000)
        reply = self.replies.readline()
        if not reply:
            raise ConnectionResetError
        if reply[:1] == b"#":
            start = 2 + int(reply[1:2])
            reply += self.replies.read(max(0, start + int(reply[2:start]) + 1 - len(reply)))
        return reply if self.relay.line_feed else reply.removesuffix(b"\n")


class PortMapper(rpc.Server):  # type: ignore[misc]
    def __init__(self, relay: Relay) -> None:
        super().__init__(HOST, rpc.PMAP_PROG, rpc.PMAP_VERS, rpc.PMAP_PORT)
        self.unpacker = rpc.PortMapperUnpacker(b"")
        self.relay = relay

    def handle_3(self) -> None:
        wanted = self.unpacker.unpack_mapping()[:3]
        self.turn_around()
        is_core = wanted == (vxi11.DEVICE_CORE_PROG, vxi11.DEVICE_CORE_VERS, rpc.IPPROTO_TCP)
        self.packer.pack_uint(self.relay.port if is_core else 0)


def converse(client: socket.socket, relay: Relay, make_server: Callable[[Relay], Any]) -> None:
    with client, suppress(EOFError, OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = make_server(relay)
        while True:
            record, size = server.handle(rpc.recvrecord(client)), relay.fragment_size
            for start in range(0, len(record), size):
                rpc.sendfrag(client, start + size >= len(record), record[start : start + size])


@contextmanager
def listen(port: int, relay: Relay, make_server: Callable[[Relay], Any]) -> Iterator[int]:
    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=converse, args=(listener.accept()[0], relay, make_server), daemon=True).start()

    with socket.create_server((HOST, port)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def start_vxi11_relay(sim_port: int) -> Iterator[Relay]:
    """For a python-vxi11 `Instrument`, set `client = CoreClient(HOST, relay.port)` to skip the port mapper."""
    relay = Relay(sim_port)
    with listen(0, relay, Core) as relay.port:
        yield relay


@contextmanager
def start_port_mapper(relay: Relay) -> Iterator[None]:
    """It takes port 111, so use it in a private network namespace."""
    with listen(rpc.PMAP_PORT, relay, PortMapper):
        yield
