"""Recording what a client says to an OPC UA server with no security, and saying the same again from a bare socket."""

import os
import re
import select
import socket
import struct
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

#: Where a message's type begins, and a request's session token.
TYPE, TOKEN = 24, 28
CREATE_SESSION, SESSION_CREATED, SUBSCRIBED, SERVICE_FAULT = (
    struct.pack("<BBH", 1, 0, kind) for kind in (461, 464, 790, 397)
)
REQUEST_ID, SUBSCRIPTION_ID = slice(20, TYPE), slice(52, 56)
#: 32 counted bytes before the client's certificate, or its absence. A server takes none twice.
NONCE = re.compile(rb"(?<=\x20\0\0\0).{32}(?=\xff{4}|\0{4}|..\0\0\x30\x82)", re.DOTALL)


@dataclass(frozen=True)
class Chunk:
    connection: int
    is_request: bool
    data: bytes


def connect(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return connection


def read_chunk(connection: socket.socket) -> bytes:
    """Empty at the end of the connection."""
    head = connection.recv(8, socket.MSG_WAITALL)
    return head and head + connection.recv(struct.unpack("<I", head[4:])[0] - 8, socket.MSG_WAITALL)


def request_of(answer: bytes) -> bytes:
    """Empty for the answers that open a connection, which come one at a time."""
    return answer[REQUEST_ID] if answer[:3] == b"MSG" else b""


@contextmanager
def recording(port: int) -> Iterator[tuple[int, list[Chunk]]]:
    """Gives a port that leads to `port`, and the list that fills with what passes."""
    tape: list[Chunk] = []

    def relay(number: int, client: socket.socket) -> None:
        with client, connect(port) as server, suppress(OSError):
            while data := read_chunk(source := select.select([client, server], [], [])[0][0]):
                tape.append(Chunk(number, source is client, data))
                (server if source is client else client).sendall(data)

    def accept() -> None:
        with suppress(OSError):
            for number in range(100):
                threading.Thread(target=relay, args=(number, listener.accept()[0]), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], tape


def play(tape: list[Chunk], port: int) -> None:
    """Sends each request once the answers that preceded it have come, with the ids that the server has now given."""
    tokens = (it.data[TOKEN + 3 :] for it in tape if it.is_request and it.data[:3] == b"MSG" and it.data[TOKEN] == 5)
    counted = next(tokens)
    token = counted[4 : 4 + struct.unpack("<I", counted[:4])[0]]
    renamed: dict[bytes, bytes] = {}
    connections: dict[int, socket.socket] = {}
    channels: dict[int, bytes] = {}
    # The server may answer in another order than it did.
    arrived: defaultdict[tuple[int, bytes], deque[bytes]] = defaultdict(deque)
    with ExitStack() as stack:
        for chunk in tape:
            number, data = chunk.connection, chunk.data
            if number not in connections:
                connections[number] = stack.enter_context(connect(port))
            if chunk.is_request:
                if data[:3] in (b"MSG", b"CLO"):
                    data = data[:8] + channels[number] + data[12:]
                for old, new in renamed.items():
                    data = data.replace(old, new)
                if data[TYPE:TOKEN] == CREATE_SESSION:
                    data = NONCE.sub(lambda _: os.urandom(32), data)
                connections[number].sendall(data)
                continue
            while not (answers := arrived[number, request_of(data)]) and (came := read_chunk(connections[number])):
                arrived[number, request_of(came)].append(came)
            answer = answers.popleft() if answers else b""
            if answer[:3] != data[:3] or answer[TYPE:TOKEN] == SERVICE_FAULT != data[TYPE:TOKEN]:
                raise RuntimeError(f"the server refused a recorded request: {answer[:100]!r}")
            if answer[:3] == b"OPN":
                channels[number] = answer[8:12]
            elif answer[TYPE:TOKEN] == SESSION_CREATED:
                renamed[token] = answer[data.index(token) :][: len(token)]
            elif answer[TYPE:TOKEN] == SUBSCRIBED:
                renamed[data[SUBSCRIPTION_ID]] = answer[SUBSCRIPTION_ID]
