"""Reads a checkpoint as docs/checkpoint-format.md describes it, without the library."""

import math
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

CODES = {"float32": "f", "float64": "d", "float16": "e", "int32": "i", "int64": "q", "byte": "B"}
STATE = {
    "SGD": {"momentum_buffer"},
    "Adam": {"exp_avg", "exp_avg_sq"},
    "AdamW": {"exp_avg", "exp_avg_sq"},
    "AdaGrad": {"sum"},
    "RMSProp": {"square_avg", "momentum_buffer", "grad_avg"},
    "FTRL": {"z", "n"},
}
HALVES = ("float16", "bfloat16")


def size_of(dtype):
    return 2 if dtype == "bfloat16" else struct.calcsize(CODES[dtype])


def decode(dtype, data):
    if dtype == "bfloat16":
        widened = b"".join(b"\0\0" + data[i : i + 2] for i in range(0, len(data), 2))
        return decode("float32", widened)
    return [number for (number,) in struct.iter_unpack("<" + CODES[dtype], data)]


@dataclass
class Key:
    dtype: str
    is_sparse: bool
    shape: list
    slice_bytes: int
    initializer: tuple
    settings: tuple
    # Each of these is by item: an element's index, or a row's id. Arrays give lists of numbers.
    updates: dict = field(default_factory=dict)
    stored: dict = field(default_factory=dict)
    arrays: dict = field(default_factory=dict)  # by name first
    residuals: dict = field(default_factory=dict)  # by rank first


@dataclass
class Checkpoint:
    ranks: int
    settings: tuple
    keys: dict
    note: bytes


class Fields:
    def __init__(self, body):
        self.rest = body

    def take(self, length):
        padded = -(-length // 8) * 8
        assert 0 <= length <= padded <= len(self.rest) and not any(self.rest[length:padded])
        taken, self.rest = self.rest[:length], self.rest[padded:]
        return taken

    def array(self, dtype, count):
        return decode(dtype, self.take(count * size_of(dtype)))

    def integer(self):
        return self.array("int64", 1)[0]

    def number(self):
        return self.array("float64", 1)[0]

    def text(self):
        text = self.take(self.integer() + 1)
        assert text.index(0) == len(text) - 1
        return text[:-1].decode(errors="surrogateescape")

    def group(self):
        kind = self.text()
        numbers = dict((self.text(), self.number()) for _ in range(self.integer()))
        assert kind or not numbers
        return (kind, numbers) if kind else None

    def settings(self):
        return self.group(), self.group(), self.group()

    def key(self):
        name, number = self.text(), self.integer()
        dtype, is_sparse = self.text(), bool(self.integer())
        shape, slice_bytes = self.array("int64", self.integer()), self.integer()
        initializer = self.text(), self.integer() % 2**64, self.number()
        key = Key(dtype, is_sparse, shape, slice_bytes, initializer, self.settings())
        return name or number, key


def records(data):
    assert data[:8] == bytes.fromhex("89534b560d0a1a0a")
    assert struct.unpack_from("<II", data, 8) == (1, zlib.crc32(data[:12]))
    offset, earlier_heads = 16, b""
    while offset < len(data):
        head = data[offset : offset + 32]
        number, length, tag, *checksums = struct.unpack("<QQ4sIII", head)
        body = data[offset + 32 : offset + 32 + length]
        assert number == len(earlier_heads) // 24 and len(body) == length
        assert checksums == [zlib.crc32(part) for part in (body, earlier_heads, head[:28])]
        yield tag, body
        offset, earlier_heads = offset + 32 + length, earlier_heads + head[:24]


def array_types(checkpoint, key, tag):
    if tag == b"RESI":
        return {"residual": "float32"}
    rule, _ = key.settings[0] or checkpoint.settings[0]
    wide = "float64" if key.dtype == "float64" else "float32"
    types = dict.fromkeys(STATE.get(rule, ()) if "float" in key.dtype else (), wide)
    return types | {"value": key.dtype} | ({"remainder": wide} if key.dtype in HALVES else {})


def read_piece(checkpoint, tag, fields):
    """Gives its place in the order of pieces."""
    place, first, count, updates_or_rank = fields.array("int64", 4)
    key = list(checkpoint.keys.values())[place]
    items, width = range(first, first + count), 1
    if key.is_sparse:
        items, width = fields.array("int64", count), math.prod(key.shape[1:])
        key.stored.update(zip(items, fields.array("byte", count)))
    types = array_types(checkpoint, key, tag)
    arrays = {}
    while fields.rest:
        name = fields.text()
        numbers = fields.array(types[name], count * width)
        arrays[name] = {item: numbers[i * width : (i + 1) * width] for i, item in enumerate(items)}
    if tag == b"RESI":
        key.residuals.setdefault(updates_or_rank, {}).update(arrays["residual"])
        return place, updates_or_rank, first
    assert tag == b"DATA" and "value" in arrays and key.updates.keys().isdisjoint(items)
    key.updates.update(dict.fromkeys(items, updates_or_rank))
    for name, array in arrays.items():
        key.arrays.setdefault(name, {}).update(array)
    return place, -1, first


def read(path):
    (first_tag, catalog), (second_tag, note), *pieces, end = records(Path(path).read_bytes())
    assert (first_tag, second_tag, end) == (b"KEYS", b"NOTE", (b"DONE", b""))
    fields = Fields(catalog)
    ranks, settings = fields.integer(), fields.settings()
    keys = dict(fields.key() for _ in range(fields.integer()))
    assert not fields.rest
    names = [name.encode(errors="surrogateescape") for name in keys if isinstance(name, str)]
    numbers = [name for name in keys if isinstance(name, int)]
    assert names == sorted(names) and list(keys)[: len(numbers)] == sorted(numbers)

    checkpoint = Checkpoint(ranks, settings, keys, note)
    order = [read_piece(checkpoint, tag, Fields(body)) for tag, body in pieces]
    assert order == sorted(order) and {place for place, _, _ in order} == set(range(len(keys)))
    for key in keys.values():
        assert key.is_sparse or list(key.updates) == list(range(math.prod(key.shape)))
    return checkpoint
