"""Hands the server sockets that belong to a sandbox's network, and starts the sandbox's command.

A socket stays in the network in which it was made. So the server can listen and connect in there, and no
relay has to run inside. This file runs as a script under `python -I -S`: `DESCRIPTOR COMMAND…`.
"""

import os
import signal
import socket
import sys
from pathlib import Path

IPV4, IPV6, START = b"4", b"6", b"!"


def _serve(server: socket.socket) -> None:
    while (request := server.recv(1)) in (IPV4, IPV6):
        with socket.socket(socket.AF_INET if request == IPV4 else socket.AF_INET6) as made:
            socket.send_fds(server, [request], [made.fileno()])


def _main(descriptor: int, argv: list[str]) -> None:
    server = socket.socket(fileno=descriptor)
    _serve(server)  # the command must find the server's ports open
    if os.fork() == 0:
        os.closerange(0, 3)
        _serve(server)
        return
    server.close()
    # Python has changed its own environment, and ignores these signals.
    given = Path("/proc/self/environ").read_bytes().split(b"\0")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], argv, dict(each.split(b"=", 1) for each in given if each))


if __name__ == "__main__":
    _main(int(sys.argv[1]), sys.argv[2:])
