"""Python's values as C's. ctypes alone would cut an integer or a string short without a word."""

from __future__ import annotations

import ctypes
import functools
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Union

from . import _structs as c
from ._errors import Error

Key = Union[int, str]
Keys = Union[Key, Sequence[Key]]
Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]

LISTS = (list, tuple)

INT = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)
UINT64 = range(2**64)


def integer(name: str, value: Any, limits: range = INT) -> int:
    try:
        whole = int(operator.index(value))
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if whole not in limits:
        raise Error(f"{name} is {whole}; it must be from {limits.start} to {limits.stop - 1}")
    return whole


def number(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def positive(name: str, value: float | None) -> float:
    """For a limit that C takes to be absent if it is 0."""
    if value is not None and not number(name, value) > 0:
        raise Error(f"{name} is {value}; it must be above 0, or None")
    return 0.0 if value is None else float(value)


def _without_nul(name: str, encoded: bytes) -> bytes:
    if b"\0" in encoded:
        raise Error(f"{name} has a null character: {encoded!r}")
    return encoded


def text(name: str, value: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}")
    return _without_nul(name, value.encode(errors="surrogateescape"))


def file_name(path: Path | None) -> bytes | None:
    return None if path is None else _without_nul("the path", os.fsencode(path))


def choice(name: str, value: str, members: Mapping[str, int]) -> int:
    if not isinstance(value, str) or value not in members:
        raise Error(f"{name} is {value!r}; it must be one of {', '.join(map(repr, members))}")
    return members[value]


def extents(shape: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)


@functools.lru_cache(maxsize=4096)
def _named_key(name: str) -> c.Key:
    return c.Key(text("the key", name), 0)


def key_to_c(key: Key) -> c.Key:
    if isinstance(key, str):
        return _named_key(key)
    return c.Key(None, integer("a key that is not a string", key, INT64))


def key_from_c(key: c.Key) -> Key:
    name: bytes | None = key.name
    return int(key.number) if name is None else name.decode(errors="surrogateescape")


def flatten(name: str, key: Any, value: Any) -> tuple[list[c.Key], list[Any]]:
    """MXNet's forms as two lists of one length: a key or several, each with an array or several."""
    if not isinstance(key, LISTS):
        key, value = [key], [value]
    elif not isinstance(value, LISTS) or len(value) != len(key):
        given = len(value) if isinstance(value, LISTS) else "no list"
        raise Error(f"{len(key)} keys need a list of as many items as {name}, which has {given}")
    keys: list[c.Key] = []
    arrays: list[Any] = []
    for one_key, item in zip(key, value):
        items = item if isinstance(item, LISTS) else [item]
        if not items:
            raise Error(f"{name} is an empty list for the key {one_key!r}")
        keys += [key_to_c(one_key)] * len(items)
        arrays += items
    return keys, arrays


def entries(keys: list[c.Key], tensors: Sequence[int]) -> tuple[Any, int]:
    """The two arguments of a list in C."""
    return ((c.Entry * len(keys))(*map(c.Entry, keys, tensors)) if keys else None), len(keys)
