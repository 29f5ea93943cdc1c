"""A connection to a server that a test can break."""

import socket
import threading
from contextlib import suppress


class Relay:
    """`faults` are for the coming replies: bytes are sent in a reply's place, and then the connection ends."""

    def __init__(self, server):
        self.faults, self._sockets = [], []
        self._target = ("127.0.0.1", server.http.base_url.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        broken, self._sockets = self._sockets, []
        for each in broken:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += [near, far]
                for pipe in ((near, far, []), (far, near, self.faults)):
                    threading.Thread(target=self._pump, args=pipe, daemon=True).start()

    def _pump(self, source, sink, faults):
        with suppress(OSError):
            while (data := source.recv(65536)) and not faults:
                sink.sendall(data)
            if data:
                sink.sendall(faults.pop(0))
            sink.shutdown(socket.SHUT_RDWR)
