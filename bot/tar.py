"""Reads and writes the headers of a POSIX (pax) tar file.

`tarfile` rounds times to a float, and on small files takes many times as long as `tar`.
"""

import os
import struct
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, NamedTuple

FILE, LINK, FOLDER, _EXTENSION = b"0", b"2", b"5", b"x"
BLOCK_BYTES = 512
END = bytes(2 * BLOCK_BYTES)

# Name, mode, owner and group, size, time, checksum, kind, link, format.
_HEADER = struct.Struct("100s 8s 16s 12s 12s 8s c 100s 8s 247x")
_NAME_BYTES = 100
_LARGEST_NUMBER = 8**11 - 1
_LONGEST_EXTENSION = 2**16
_CHECKSUM = slice(148, 156)
_BLANK_CHECKSUM = b" " * 8
_NANOSECONDS = 10**9


class DamagedError(Exception):
    pass


class Member(NamedTuple):
    """A file, link or folder of an archive."""

    name: str
    kind: bytes
    mode: int
    mtime_ns: int
    size: int = 0
    target: str = ""
    """What a symbolic link points to."""
    comment: str = ""


def header(member: Member) -> bytes:
    """What goes before the member's contents."""
    name, target = os.fsencode(member.name), os.fsencode(member.target)
    seconds, fraction = divmod(abs(member.mtime_ns), _NANOSECONDS)
    records = _record(b"mtime=%s%d.%09d" % (b"-" * (member.mtime_ns < 0), seconds, fraction))
    if len(name) > _NAME_BYTES:
        records += _record(b"path=" + name)
    if len(target) > _NAME_BYTES:
        records += _record(b"linkpath=" + target)
    if member.size > _LARGEST_NUMBER:
        records += _record(b"size=%d" % member.size)
    if member.comment:
        records += _record(b"comment=" + os.fsencode(member.comment))
    return b"".join(
        [
            _block(b"PaxHeader", _EXTENSION, 0, len(records), 0, b""),
            records,
            padding(len(records)),
            _block(name, member.kind, member.mode, member.size, seconds, target),
        ]
    )


def padding(size: int) -> bytes:
    """What goes after contents of this size."""
    return bytes(-size % BLOCK_BYTES)


def members(stream: IO[bytes]) -> Iterator[Member]:
    """The caller reads each member's contents from the stream, before it asks for the next."""
    extension: dict[bytes, bytes] = {}
    while any(block := read_exactly(stream, BLOCK_BYTES)):
        try:
            member = _member(block, extension)
            if member.kind == _EXTENSION:
                extension = _extension(stream, member.size)
            else:
                extension = {}
                yield member
        except (ValueError, ArithmeticError) as error:
            raise DamagedError("a header cannot be read") from error
        read_exactly(stream, -member.size % BLOCK_BYTES)


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise DamagedError("it ends too early")
    return data


def _record(text: bytes) -> bytes:
    """A record starts with its own length, the digits of that number included."""
    rest = len(text) + 2
    return b"%d %s\n" % (rest + len(str(rest + len(str(rest)))), text)


def _block(name: bytes, kind: bytes, mode: int, size: int, seconds: int, target: bytes) -> bytes:
    fields = (b"%011o" % min(size, _LARGEST_NUMBER), b"%011o" % min(seconds, _LARGEST_NUMBER))
    block = _HEADER.pack(
        name,
        b"%07o" % mode,
        b"0000000\0" * 2,
        *fields,
        _BLANK_CHECKSUM,
        kind,
        target,
        b"ustar\00000",
    )
    checksum = sum(block.rstrip(b"\0"))
    return b"%s%06o\0 %s" % (block[: _CHECKSUM.start], checksum, block[_CHECKSUM.stop :])


def _member(block: bytes, extension: dict[bytes, bytes]) -> Member:
    """The checksum is not looked at: gzip has one of its own."""
    name, mode, _, size, seconds, _, kind, target, _ = _HEADER.unpack(block)
    time = Decimal(extension[b"mtime"].decode()) if b"mtime" in extension else _number(seconds)
    if not -(2**63) < time < 2**63:
        raise ValueError(time)
    member = Member(
        os.fsdecode(extension.get(b"path") or name.partition(b"\0")[0]),
        kind,
        _number(mode),
        int(time * _NANOSECONDS),
        int(extension[b"size"]) if b"size" in extension else _number(size),
        os.fsdecode(extension.get(b"linkpath") or target.partition(b"\0")[0]),
        os.fsdecode(extension.get(b"comment", b"")),
    )
    has_its_size = member.size >= 0 if kind in (FILE, _EXTENSION) else member.size == 0
    has_its_target = kind != LINK or (member.target and "\0" not in member.target)
    if not (has_its_size and has_its_target):
        raise ValueError(member)
    return member


def _number(field: bytes) -> int:
    return int(field.strip(b" \0") or b"0", 8)


def _extension(stream: IO[bytes], size: int) -> dict[bytes, bytes]:
    if size > _LONGEST_EXTENSION:
        raise ValueError(size)
    records, found = read_exactly(stream, size), {}
    while records:
        digits = records.index(b" ")
        if (length := int(records[:digits])) <= digits:
            raise ValueError(length)
        key, _, value = records[digits + 1 : length - 1].partition(b"=")
        found[key], records = value, records[length:]
    return found
