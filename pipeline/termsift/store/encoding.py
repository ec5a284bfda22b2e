"""The bytes of a chunk's file. They are known before it is written, as its record needs."""

from typing import Any

import numpy as np
from numcodecs import CRC32C, Blosc, VLenUTF8, blosc
from numpy.typing import NDArray

COMPRESSION: dict[str, Any] = {"cname": "lz4", "clevel": 1}

blosc.use_threads = False  # as Zarr sets it: the workers are the threads


def encode(values: NDArray[Any]) -> bytes:
    if values.dtype.kind == "T":
        plain = VLenUTF8().encode(values.astype(object).ravel())
    else:
        plain = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    compressed = Blosc(**COMPRESSION, shuffle=Blosc.SHUFFLE).encode(plain)
    return bytes(CRC32C(location="end").encode(compressed))


def decode(content: bytes, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The caller has checked the file against its record."""
    compressed = memoryview(content)[:-4]
    if dtype.kind == "T":
        return np.array(VLenUTF8().decode(Blosc().decode(compressed)), dtype).reshape(shape)
    values = np.empty(shape, dtype.newbyteorder("<"))
    Blosc().decode(compressed, out=values)
    return values
