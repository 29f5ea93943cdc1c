"""Our ends of a child's pipes, as asyncio streams."""

import asyncio
import os
from typing import IO

_LARGEST_PIPE = 2**20


class ReadPipe(asyncio.ReadTransport):
    """Feeds `stream`. Unlike the event loop's own transports, it can be emptied at a chosen moment.

    That is how we get all of a command's output while a background process still holds the pipe open.
    """

    def __init__(self, file: IO[bytes], line_limit: int) -> None:
        super().__init__()
        self._file = file
        self._loop = asyncio.get_running_loop()
        self.stream = asyncio.StreamReader(line_limit)
        self.stream.set_transport(self)
        os.set_blocking(file.fileno(), False)
        self.resume_reading()

    def pause_reading(self) -> None:
        if not self._file.closed:
            self._loop.remove_reader(self._file.fileno())

    def resume_reading(self) -> None:
        if not self._file.closed:
            self._loop.add_reader(self._file.fileno(), self._read, 2**16)

    def flush(self) -> None:
        """Move all that is in the pipe now into the stream."""
        self._read(_LARGEST_PIPE)

    def close(self) -> None:
        self.pause_reading()
        self._file.close()
        self.stream.feed_eof()

    def _read(self, size: int) -> None:
        data = None if self._file.closed else self._file.read(size)
        if data:
            self.stream.feed_data(data)
        elif data is not None:
            self.close()


async def writer_to(file: IO[bytes]) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, file)
    return asyncio.StreamWriter(transport, protocol, None, loop)
