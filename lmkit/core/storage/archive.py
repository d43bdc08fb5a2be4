"""A saved model's file: a zip of one JSON document, some arrays, and a digest of those."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from lmkit.arrays import AnyArray
from lmkit.core.storage.migration import migrate_version_1
from lmkit.errors import DataError

FORMAT, VERSION = "lmkit model", 2
MOST_BYTES, _MOST_JSON_BYTES, _MOST_INFLATION = 2**31, 2**27, 100
_DOCUMENT, _DIGEST = "model.json", "sha256"
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def _array_name(place: int) -> str:
    return f"arrays/{place}.npy"


def _digest(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest().encode()


def _check_size(n_bytes: int, n_json_bytes: int) -> None:
    if n_bytes > MOST_BYTES or n_json_bytes > _MOST_JSON_BYTES:
        raise DataError(
            f"a saved model can take {MOST_BYTES >> 20:,} MB, and its JSON "
            f"{_MOST_JSON_BYTES >> 20} MB. This is larger."
        )


def write_archive(file: IO[bytes], document: dict[str, Any], arrays: Sequence[AnyArray]) -> None:
    header = {"format": FORMAT, "version": VERSION, "n_arrays": len(arrays)}
    members = {_DOCUMENT: json.dumps(header | document, allow_nan=False).encode()}
    _check_size(
        sum(a.nbytes + 256 for a in arrays) + len(members[_DOCUMENT]), len(members[_DOCUMENT])
    )
    for place, array in enumerate(arrays):
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        members[_array_name(place)] = buffer.getvalue()
    members[_DIGEST] = _digest(members.values())
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so one model is one file


def read_archive(path: Path) -> tuple[dict[str, Any], list[AnyArray]]:
    if not path.is_file():
        raise DataError("there is no such file.")
    _check_size(size := path.stat().st_size, 0)
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise DataError("it is not a file that save() wrote. A pickle is never opened.")
        archive = zipfile.ZipFile(file)
        if _DOCUMENT not in archive.namelist():
            raise DataError(f"it has no {_DOCUMENT}, so it is not a file that save() wrote.")
        unpacked = sum(member.file_size for member in archive.infolist())
        _check_size(unpacked, archive.getinfo(_DOCUMENT).file_size)
        if unpacked > _MOST_INFLATION * size:
            raise DataError("it would unpack to a size far larger than any saved model does.")
        document = json.loads(text := archive.read(_DOCUMENT))
        if document["format"] != FORMAT:
            raise DataError("it is not a file that save() wrote.")
        if document["version"] > VERSION:
            raise DataError(
                f"it has version {document['version']} of the format, which is newer than this "
                f"lmkit's {VERSION}. Upgrade lmkit."
            )
        contents = [archive.read(_array_name(i)) for i in range(document["n_arrays"])]
        if _digest([text, *contents]) != archive.read(_DIGEST):
            raise ValueError("its contents have changed")
    if document["version"] == 1:
        document["model"] = migrate_version_1(document["model"])
    return document, [np.lib.format.read_array(io.BytesIO(c), allow_pickle=False) for c in contents]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever a file's contents make go wrong is one error, which names the file."""
    try:
        yield
    except (DataError, PermissionError) as error:
        raise DataError(f"cannot load {path}: {error}") from None
    except _DAMAGE as error:
        raise DataError(
            f"cannot load {path}: it is damaged ({str(error)[:100]}). Copy it again, or save the "
            "model again."
        ) from None
