"""A function pickled once for all its tasks, with the data bound into it in pieces.

A piece is named for its content, so a worker that holds it is not sent it again, whichever
function it is bound into. Every task unpacks a copy of its own.
"""

import hashlib
import io
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle

_SMALLEST_PIECE = 2**14
# Dask's messages hold no string of over 2 GiB.
_LARGEST_PIECE = 2**26


@dataclass(frozen=True)
class Parcel:
    """`pieces` by name. Those named in `outline` are the pickle, which refers to the others."""

    outline: list[str]
    pieces: Mapping[str, Any]


def pack(function: Callable[..., Any]) -> Parcel:
    """Pickle `function`. Arrays and frames pickle as buffers or bytes, which become pieces."""
    pieces: dict[str, memoryview] = {}

    def cut(data: memoryview) -> list[str]:
        parts = [data[at : at + _LARGEST_PIECE] for at in range(0, len(data), _LARGEST_PIECE)]
        names = [hashlib.sha256(part).hexdigest() for part in parts]
        pieces.update(zip(names, parts, strict=True))
        return names

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> tuple[bool, list[str]] | None:
            if type(value) not in (bytes, pickle.PickleBuffer):
                return None
            data = pickle.PickleBuffer(value).raw()
            return (type(value) is bytes, cut(data)) if len(data) >= _SMALLEST_PIECE else None

    file = io.BytesIO()
    Pickler(file, protocol=5).dump(function)
    return Parcel(cut(memoryview(file.getvalue())), pieces)


def unpack(parcel: Parcel) -> Callable[..., Any]:
    """The function again, sharing no memory with `parcel`."""

    def join(names: list[str], empty: bytes | bytearray) -> bytes | bytearray:
        return empty.join(memoryview(parcel.pieces[name]) for name in names)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: tuple[bool, list[str]]) -> bytes | bytearray:
            was_bytes, names = reference
            return join(names, b"" if was_bytes else bytearray())

    return Unpickler(io.BytesIO(join(parcel.outline, b""))).load()
