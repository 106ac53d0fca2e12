"""The methods of a store that write and read files."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from numpy.typing import DTypeLike

from . import _meetings
from . import _structs as c
from ._arguments import Key, Path, choice, file_name, key_to_c
from ._errors import Error, Status, check
from ._handle import Handle
from ._library import lib
from ._sparse import dtype_name

_USUAL_NOTE_BYTES = 1 << 16
_ROWS = {"stored": c.EXPORT_STORED_ROWS, "all": c.EXPORT_ALL_ROWS}


def _load(store: int, path: bytes | None, flags: int) -> bytes:
    """A load that fails changes nothing and fails alike on all ranks, so all repeat it alike."""
    length = ctypes.c_size_t()

    def attempt(room: int) -> tuple[int, bytes]:
        note = ctypes.create_string_buffer(room)
        options = c.LoadOptions(flags=flags, note_room=room, note_bytes=ctypes.pointer(length))
        options.note = ctypes.addressof(note) if room else None
        return lib.skv_load(store, path, options), note.raw[: length.value]

    # Only the built-in stores have steps, and only they have notes.
    has_notes = ctypes.c_bool()
    check(lib.skv_store_is_capable(store, b"steps", has_notes))
    status, note = attempt(_USUAL_NOTE_BYTES if has_notes else 0)
    if status == Status.MISMATCH and length.value > _USUAL_NOTE_BYTES:
        status, note = attempt(length.value)
    check(status)
    return note


class Files:
    """All ranks make each call, outside a step. Only rank 0 opens the file."""

    _handle: Handle

    def save(self, path: Path | None, note: bytes = b"") -> None:
        """Saves values, optimizer state and settings, and rank 0's `note`."""
        if isinstance(note, str):
            raise TypeError("the note must be bytes, not str; see str.encode()")
        name, note = file_name(path), bytes(memoryview(note))
        options = c.SaveOptions(note=note, note_bytes=len(note))
        handle = self._handle
        _meetings.run(
            ("save", handle, name, note), lambda: handle.call(lib.skv_save, name, options)
        )

    def load(
        self, path: Path | None, *, weights_only: bool = False, common_keys: bool = False
    ) -> bytes:
        """Loads a checkpoint, and gives its note on every rank. Pull afterwards.

        A store without keys gets those of the file. Any other must have the same keys, unless
        `common_keys` asks for those that both have. `weights_only` leaves rules and state alone.
        """
        name, handle = file_name(path), self._handle
        flags = c.LOAD_WEIGHTS_ONLY * bool(weights_only) | c.LOAD_COMMON_KEYS * bool(common_keys)
        return bytes(
            _meetings.run(("load", handle, name, flags), lambda: handle.ask(_load, name, flags))
        )

    def export_safetensors(
        self,
        path: Path | None,
        *,
        keys: Sequence[Key] | None = None,
        dtype: DTypeLike | None = None,
        rows: str | None = None,
    ) -> None:
        """Writes the values of `keys`, or of all, with the floating ones converted to `dtype`.

        Of a row-sparse key it writes the "stored" `rows`, as NAME.ids and NAME.rows, or "all".
        """
        options = c.ExportOptions(
            dtype=0 if dtype is None else c.DTYPES[dtype_name(dtype)],
            flags=0 if rows is None else choice("rows", rows, _ROWS),
        )
        if keys is not None:
            keys = [keys] if isinstance(keys, (str, int)) else list(keys)
            if not keys:
                raise Error("keys is empty; None exports all of them")
            options.keys = (c.Key * len(keys))(*map(key_to_c, keys))
            options.key_count = len(keys)
        name, handle = file_name(path), self._handle
        _meetings.run(
            ("export_safetensors", handle, name, keys, options.dtype, rows),
            lambda: handle.call(lib.skv_export_safetensors, name, options),
        )
