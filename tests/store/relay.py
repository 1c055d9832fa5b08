"""A TCP relay on loopback, between a client and a server that the tests started."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    """It keeps what clients send and counts what they get. It can go silent, as a server may."""

    def __init__(self, server_port):
        self.sent = []
        """What was read from clients, piece by piece."""
        self.received_bytes = 0
        self.is_silent = False
        self.lost_bytes = 0
        self.upward_bytes_per_second = None
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def requests(self):
        """The method and path of each HTTP request so far."""
        lines = [piece.partition(b"\r\n")[0] for piece in self.sent[:]]
        return [tuple(line.decode().split()[:2]) for line in lines if line.endswith(b" HTTP/1.1")]

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += client, server
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, is_upward):
        is_cut = False
        with suppress(OSError):
            while piece := source.recv(1 << 20):
                if is_upward and self.upward_bytes_per_second:
                    time.sleep(len(piece) / self.upward_bytes_per_second)
                # A connection that has lost bytes stays silent for good.
                if is_cut := is_cut or self.is_silent:
                    self.lost_bytes += len(piece)
                    continue
                with self._lock:
                    if is_upward:
                        self.sent.append(piece[:1000])
                    else:
                        self.received_bytes += len(piece)
                target.sendall(piece)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
