"""A load balancer on loopback, whose line can be cut."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress


class Proxy:
    def __init__(self, ports: Sequence[int]) -> None:
        self.url = ""
        self.flowing = asyncio.Event()
        """While it is clear, bytes are held back, as on a network that drops packets."""
        self.flowing.set()
        self._ports = list(ports)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator["Proxy"]:
        with closing(await asyncio.start_server(self._relay, "127.0.0.1", 0)) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield self

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Hands the connection to the next server that takes it."""
        self._ports = [*self._ports[1:], self._ports[0]]
        with closing(writer), suppress(asyncio.CancelledError):
            for port in self._ports:
                with suppress(OSError):
                    answers, server = await asyncio.open_connection("127.0.0.1", port)
                    await asyncio.gather(self._copy(reader, server), self._copy(answers, writer))
                    return

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while data := await reader.read(2**16):
                await self.flowing.wait()
                writer.write(data)
                await writer.drain()
            await self.flowing.wait()
