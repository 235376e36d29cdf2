"""uvicorn's HTTP protocol, with the two limits that it lacks: on time, and on headers' size.

Stock uvicorn waits for ever for unfinished headers, so a few idle sockets get everyone 503. An
application sees a request only once its headers are whole, so it cannot enforce these.
It also answers two kinds of client that uvicorn fails: one that offers HTTP/2, and one that asks to
close the connection and is refused while it is still sending.
"""

import asyncio
import json
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

MAX_HEADER_BYTES = 65_536


class LimitedProtocol(HttpToolsProtocol):
    """A client has `seconds` to send a request, and as long again to take its answer."""

    def __init__(self, *arguments: Any, seconds: float = 10, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._seconds = seconds
        self._clock: asyncio.TimerHandle | None = None
        self._header_bytes = 0
        self._keep_alive = True
        self._between_requests = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._clock:
            self._clock.cancel()

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)  # until the parser finds a body or a request's end in it
        self._unset_keepalive_if_required()
        while data and not self.transport.is_closing():
            data = self._parse(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self._refuse(431, f"The headers are over the limit of {MAX_HEADER_BYTES:,} bytes.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._between_requests = False
        self._restart_clock()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():  # it will be parsed again
            return
        super().on_headers_complete()
        # To close on a client that is still sending resets the connection, and loses its answer.
        self._keep_alive, self.cycle.keep_alive = self.cycle.keep_alive, True

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._header_bytes = 0

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        super().on_message_complete()
        self._between_requests = True
        self._header_bytes = 0
        self.cycle.keep_alive &= self._keep_alive
        if self.cycle.response_complete and not self.cycle.keep_alive:
            self.transport.close()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self in self.connections:
            self._restart_clock()

    def _parse(self, data: bytes) -> bytes:
        """Returns what is left to parse."""
        try:
            self.parser.feed_data(data)
        except HttpParserError:
            self._refuse(400, "The request is not valid HTTP.")
        except HttpParserUpgrade as stop:
            if self.parser.get_method() != b"CONNECT":
                return self._without_upgrade() + data[stop.args[0] :]
            self._refuse(400, "This server is not a proxy.")
        return b""

    def _without_upgrade(self) -> bytes:
        """The request's head, for a new parser: httptools skips the body after an `Upgrade`."""
        version = self.parser.get_http_version().encode()
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = HttpRequestParser(self)
        return b"\r\n".join([start, *headers, b"", b""])

    def _restart_clock(self) -> None:
        if self._clock:
            self._clock.cancel()
        self._clock = self.loop.call_later(self._seconds, self._time_is_up)

    def _time_is_up(self) -> None:
        if self.transport.is_closing() or self.flow.write_paused:  # the client does not read
            self.transport.abort()
            return
        self._restart_clock()
        cycle = self.cycle
        being_judged = cycle and not cycle.more_body and not cycle.response_complete
        idle = self._between_requests and self.timeout_keep_alive_task  # uvicorn times that
        if not (being_judged or idle or self.pipeline):
            self._refuse(408, f"The request did not arrive within {self._seconds:g} seconds.")

    def _refuse(self, status: int, detail: str) -> None:
        answered = self.cycle and self.cycle.scope is self.scope and self.cycle.response_started
        if not (answered or self.transport.is_closing()):
            body = json.dumps({"detail": detail}).encode()
            headers = b"content-type: application/json\r\nconnection: close\r\n"
            length = b"content-length: %d\r\n\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + headers + length + body)
        self.transport.close()
