"""A pseudo-terminal that relays to a simulator's raw socket. Like a cable, it stays while clients come and go."""

import os
import select
import socket
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Cable:
    path: str
    # The end that labgate opens, for reading its settings.
    terminal: int
    # The reply to the next message with this text is late: it comes just before the reply to the message after it.
    hold_reply_to: bytes | None = None
    # All that went to the instrument.
    sent: bytearray = field(default_factory=bytearray)


def relay(cable: Cable, near: int, sim: socket.socket, stop: threading.Event) -> None:
    held, is_holding = b"", False
    while not stop.is_set():
        ready = select.select([near, sim.fileno()], [], [], 0.05)[0]
        if sim.fileno() in ready:
            reply = sim.recv(4096)
            if is_holding:
                held += reply
            else:
                os.write(near, reply)
        if near in ready:
            message = os.read(near, 4096)
            cable.sent += message
            os.write(near, held)
            held, is_holding = b"", cable.hold_reply_to is not None and cable.hold_reply_to in message
            if is_holding:
                cable.hold_reply_to = None
            sim.sendall(message)


@contextmanager
def start_serial_relay(sim_port: int) -> Iterator[Cable]:
    near, far = os.openpty()
    tty.setraw(far)
    cable, stop = Cable(os.ttyname(far), far), threading.Event()
    with socket.create_connection(("127.0.0.1", sim_port)) as sim:
        sim.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=relay, args=(cable, near, sim, stop), daemon=True)
        thread.start()
        try:
            yield cable
        finally:
            stop.set()
            thread.join()
            os.close(near)
            os.close(far)
