"""A followed pipe, standard input or named, which can be read only once."""

import io
import os
import queue
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streampr.monitor.following.decoding import Decoder
from streampr.monitor.following.feed import Feed, LogBlock
from streampr.monitor.following.lines import Cursor, LineCutter
from streampr.sources.blocks import SIZES

CHUNK_BYTES = 1 << 16
GATHER_SECONDS = 0.1
# A pipe does not say how much is to come. One that gives this much in one read has a backlog.
BUSY_BYTES = 1 << 15


class PipeFeed(Feed):
    """The lines of a pipe. With `once`, what is there is everything up to the end of input."""

    def __init__(
        self, path: Path | None, position: Mapping[str, Any], decoder: Decoder, *, once: bool
    ) -> None:
        super().__init__("standard input" if path is None else str(path))
        self._once, self._drained = once, False
        self._lines = LineCutter(Cursor(self.name, key=0), self.name, decoder)
        self._chunks: queue.Queue[bytes] = queue.Queue(SIZES.block_bytes // CHUNK_BYTES + 1)
        if position.get("rewound") and position["lines"]:
            self.gaps.append(f"{self.name} cannot be read again: the rows that it gave are lost")
        elif not position.get("ended", True):
            self.gaps.append(
                f"{self.name} cannot be read again: whatever followed its line "
                f"{position['lines']:,} before this start is lost"
            )
        threading.Thread(target=self._pump, args=(path,), name="streampr-pipe", daemon=True).start()

    def read(self) -> LogBlock | None:
        if self._drained:
            self.ended, self.behind = True, False
            return self._lines.finish(torn=False)
        data = self._gather()
        self.behind = self._once or self._drained or len(data) >= BUSY_BYTES
        return self._lines.cut(data, more=bool(data) and not self._drained and self.behind)

    def position(self) -> dict[str, Any]:
        return {"ended": self.ended, "lines": self._lines.cursor.lines}

    def close(self) -> None:
        """The thread may be blocked in a read. It ends with the process."""

    def _gather(self) -> bytes:
        data, deadline = bytearray(), time.monotonic() + GATHER_SECONDS
        while len(data) < SIZES.block_bytes and not self._drained:
            try:
                chunk = self._chunks.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                break
            data += chunk
            self._drained = not chunk
        return bytes(data)

    def _pump(self, path: Path | None) -> None:
        try:
            with io.FileIO(path or 0, closefd=path is not None) as pipe:
                while chunk := os.read(pipe.fileno(), CHUNK_BYTES):
                    self._chunks.put(chunk)
        except OSError as error:
            self.gaps.append(f"cannot read {self.name}: {error.strerror}")
        self._chunks.put(b"")
