"""From a file's bytes to blocks of text: decompression, the encoding and the delimiter."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from lmkit.errors import DataError, warn

type Opener = Callable[[], Any]  # opens the binary file at its start

NO_DELIMITER = "\x1f"  # for a file of one column
# With any other code page to choose from, a detector misreads a tenth of small Western files.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_ENCODING_SAMPLE_BYTES = 2**15
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 25, 20_000
_QUOTED_CELL = r'(?<![^\s,;|])"(?:[^"]++|"")*+"(?![^\s,;|])'


def _open_only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if len(names) != 1:
        raise DataError(f"it holds {len(names)} files, and needs one. Unzip it first.")
    return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
    ".zst": zstd.open,
}


def open_decompressed(path: Path) -> Any:
    return _OPENERS.get(path.suffix.lower(), partial(open, mode="rb"))(path)


def detect_encoding(open_file: Opener, source: str) -> str:
    """Detect the encoding where the first non-ASCII byte is, since encodings agree before it."""
    import chardet

    with open_file() as file:
        head = block = file.read(_ENCODING_SAMPLE_BYTES)
        if head[257:263] in (b"ustar\0", b"ustar "):
            raise DataError("it is a tar archive. Unpack it, and give the file that is inside.")
        while block and block.isascii():
            block = file.read(_ENCODING_SAMPLE_BYTES)
        sample = ((block or head) + file.read(_ENCODING_SAMPLE_BYTES)).rstrip(b"\x1a")
    encoding = chardet.detect(
        sample,
        max_bytes=_ENCODING_SAMPLE_BYTES + 16,
        include_encodings=_ENCODINGS,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise DataError("it is not UTF-8, UTF-16 or Windows-1252 text. Give encoding=.")
    # chardet also answers cp1252 where nothing fits, and decoding then fails with its own error.
    if (
        encoding == "cp1252"
        and block
        and "\ufffd" not in (text := sample.decode(encoding, "replace"))
    ):
        cells = re.split(r'[,;|"\t\r\n]', text)
        label = next((cell for cell in cells if not cell.isascii()), "")
        warn(
            f"{source} is not Unicode. It is read with encoding='cp1252' (Windows-1252), which "
            f"gives {label[:60]!r}. If that is garbled, give its own, such as 'cp1250' or 'cp1251'."
        )
    return encoding


def iter_utf8_blocks(open_file: Opener, encoding: str, size: int) -> Iterator[bytes]:
    """Yield whole lines, about `size` bytes at a time, without padding or a DOS end mark."""
    try:
        with io.TextIOWrapper(open_file(), encoding, newline="") as text:
            # Transcoding would take as long as parsing, so UTF-8 is only checked.
            file: Any = text.buffer if encoding.startswith("utf-8") else text
            while block := file.read(size) + file.readline():
                if isinstance(block, str) or not block.isascii():
                    block = (block if isinstance(block, str) else block.decode()).encode()
                yield block.removeprefix(BOM_UTF8).replace(b"\0", b"").removesuffix(b"\x1a")
    except (LookupError, TypeError, UnicodeError) as error:
        raise DataError(
            f"it is not {encoding} text ({error}). Give encoding=, such as 'cp1252' or 'cp1251'."
        ) from None


def sample_lines(head: str) -> list[str]:
    """Return the first lines that are not blank or comments, without padding or quoted text."""
    records = (match[0] for match in re.finditer(rf"(?:{_QUOTED_CELL}|[^\r\n][^\r\n\"]*)+", head))
    records = (record for record in records if record.strip() and not record.startswith("# "))
    lines = list(islice(records, _SAMPLE_LINES)) or [head]
    return [re.sub(" +", " ", re.sub(_QUOTED_CELL, '"x"', line)).strip(" ") for line in lines]


def detect_delimiter(lines: list[str]) -> str:
    import clevercsv

    dialect = clevercsv.Sniffer().sniff("\n".join(lines)[:_SAMPLE_CHARACTERS], delimiters=",;\t|")
    if dialect is None:
        raise DataError("its delimiter is unclear. Give separator=, such as ',' or ';'.")
    return str(dialect.delimiter or NO_DELIMITER)
