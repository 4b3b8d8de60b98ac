"""The primitives of Avro's binary encoding that generated code calls, off its fast paths."""

from struct import Struct

from gateway.schema.values import ValueFault

MAX_NESTING = 100
# Items that take no bytes, such as nulls, are the only ones that a record's size does not bound.
MAX_ITEMS = 1_000_000

FLOAT = Struct("<f")
DOUBLE = Struct("<d")

# Indexed by a number's first byte. Looking up is quicker than shifting and masking.
ONE_BYTE_NUMBER = tuple((byte >> 1) ^ -(byte & 1) if byte < 128 else None for byte in range(256))
LOW_BITS = tuple(None if byte & 1 else (byte & 127) >> 1 for byte in range(256))
ONE_BYTE_COUNT = tuple(-1 if byte & 129 else byte >> 1 for byte in range(256))
ONE_BYTE_EXTENT = tuple(count + 1 for count in ONE_BYTE_COUNT)
# Seven bits of a number, as its last byte or as one that more follow.
_LAST, _MORE = (tuple(bytes([first + bits]) for bits in range(128)) for first in (0, 128))


def truncated() -> ValueFault:
    return ValueFault("truncated", "the data ends before the value does")


def too_deep() -> ValueFault:
    return ValueFault("too-deep", f"the record nests its own type over {MAX_NESTING} deep")


def read_long(data: bytes, position: int) -> tuple[int, int]:
    """Return the number at `position`, and the position after it."""
    number, scale = 0, 1
    # CPython has quick paths for adding and multiplying, and none for shifts and masks.
    while (byte := data[position]) > 127:
        number += (byte - 128) * scale
        scale *= 128
        position += 1
        if scale == 2**63 and data[position] > 1:
            raise ValueFault("out-of-range", "the number does not fit in 64 bits")
    number += byte * scale
    return ~(number >> 1) if number & 1 else number >> 1, position + 1


def read_int(data: bytes, position: int) -> tuple[int, int]:
    number, end = read_long(data, position)
    if end - position > 5 or not -(2**31) <= number < 2**31:
        raise ValueFault("out-of-range", "the number does not fit in 32 bits")
    return number, end


def read_unsigned(data: bytes, position: int) -> tuple[int, int]:
    """Read Protobuf's plain varint, which is Avro's without the zigzag."""
    signed, end = read_long(data, position)
    return (signed << 1) ^ (signed >> 63), end


def read_extent(data: bytes, position: int) -> tuple[int, int]:
    """Return where the length at `position` has its last byte, and where its content ends."""
    length, start = read_long(data, position)
    if length < 0:
        raise ValueFault("bad-length", "a length is negative")
    if start + length > len(data):
        raise truncated()
    return start - 1, start + length


def read_block(data: bytes, position: int, item_bytes: int) -> tuple[int, int, int]:
    """Return a block's item count, its start, and its end if it states one (else 0)."""
    count, position = read_long(data, position)
    end = 0
    if count < 0:
        count = -count
        position, end = read_extent(data, position)
        position += 1
    if count * item_bytes > len(data) - position:
        raise truncated()
    return count, position, end


def read_index(data: bytes, position: int, choices: int, what: str) -> tuple[int, int]:
    index, position = read_int(data, position)
    if not 0 <= index < choices:
        raise ValueFault(f"bad-{what}-index", f"the {what} index is not one of the schema's {choices}")
    return index, position


def count_items(seen: list[int], count: int) -> None:
    seen[0] += count
    if seen[0] > MAX_ITEMS:
        raise too_many_items()


def too_many_items() -> ValueFault:
    return ValueFault("too-many-items", f"the record holds over {MAX_ITEMS:,} values")


def encode_long(number: int) -> bytes:
    number = number * 2 if number >= 0 else ~number * 2 + 1
    encoded = b""
    while number > 127:
        encoded += _MORE[number & 127]
        number >>= 7
    return encoded + _LAST[number]


_LENGTHS = tuple(encode_long(length) for length in range(1024))


def encode_bytes(content: bytes) -> bytes:
    length = len(content)
    return (_LENGTHS[length] if length < 1024 else encode_long(length)) + content
