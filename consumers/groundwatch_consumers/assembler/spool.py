"""Holds the bytes of open traces: a few megabytes in memory, and the rest in a temporary file that has no name."""

import logging
import os
import tempfile
from array import array
from collections import defaultdict
from typing import BinaryIO

from groundwatch.errors import ServerUnavailable

logger = logging.getLogger(__name__)

MEMORY_BYTES = 2 << 20
_SMALLEST_SLOT = 512
_SIZE_BITS = 32

Ticket = bytes | int
"""The bytes themselves, or their position and size in the file. As one number, since there are very many."""


class Spool:
    """The file is cut into slots, each used again for data of a like size. It shrinks only once it is empty."""

    def __init__(self) -> None:
        self._in_memory = 0
        self._file: BinaryIO | None = None
        self._end = self._slots_taken = 0
        self._free: defaultdict[int, array[int]] = defaultdict(lambda: array("Q"))
        self._warned = False

    def put(self, data: bytes) -> Ticket:
        if self._in_memory + len(data) > MEMORY_BYTES:
            try:
                return self._write(data)
            except OSError as error:
                self._warn(error)
        self._in_memory += len(data)
        return data

    def get(self, ticket: Ticket) -> bytes:
        if isinstance(ticket, bytes):
            return ticket
        position, size = divmod(ticket, 1 << _SIZE_BITS)
        try:
            return os.pread(self._descriptor(), size, position)
        except OSError as error:  # This drops the worker, and the next one reads the topic again.
            raise ServerUnavailable(f"The assembler cannot read its temporary file: {error.strerror}.") from error

    def discard(self, ticket: Ticket) -> None:
        if isinstance(ticket, bytes):
            self._in_memory -= len(ticket)
            return
        position, size = divmod(ticket, 1 << _SIZE_BITS)
        self._free[_slot_size(size)].append(position)
        self._slots_taken -= 1
        if self._file and not self._slots_taken:
            self._file.close()
            self._file, self._end = None, 0
            self._free.clear()

    def _write(self, data: bytes) -> int:
        slot_size = _slot_size(len(data))
        free = self._free[slot_size]
        position = free[-1] if free else self._end
        if os.pwrite(self._descriptor(), data, position) < len(data):
            raise OSError("the disk is full")
        if free:
            free.pop()
        else:
            self._end += slot_size
        self._slots_taken += 1
        return position << _SIZE_BITS | len(data)

    def _descriptor(self) -> int:
        self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        return self._file.fileno()

    def _warn(self, error: OSError) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "The assembler holds open traces in memory while it cannot write a temporary file (%s). "
                "Set TMPDIR to a folder with room.",
                error,
            )


def _slot_size(size: int) -> int:
    """A power of two, so that there are few kinds of slot."""
    return max(_SMALLEST_SLOT, 1 << (size - 1).bit_length())
