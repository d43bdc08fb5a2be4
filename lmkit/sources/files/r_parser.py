"""rdata's parser, extended to skip the objects that it fails on, such as a glm or a raw vector."""

import bz2
import gzip
import lzma
import re
from pathlib import Path
from typing import Any

from rdata.parser import RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_DECOMPRESSORS = {b"\x1f\x8b": gzip.decompress, b"BZ": bz2.decompress, b"\xfd7": lzma.decompress}
# Type codes of the serialization format.
_BYTECODE, _WEAK_REFERENCE, _RAW, _REPEATED_CELL, _DEFINED_CELL = 21, 23, 24, 243, 244
_CELLS, _CELLS_WITH_ATTRIBUTES = (2, 6), (239, 240)
_NAMED_ENVIRONMENTS, _CONSTANTS = (247, 248), (250, 252)


def parse_r_file(path: Path) -> RData:
    """Parse a file, and leave each compact vector as its class, its state and its attributes."""
    data = path.read_bytes()
    data = _DECOMPRESSORS.get(data[:2], bytes)(data)
    if header := re.match(rb"(RDX\d\n)?X\n", data):  # the default format
        content = memoryview(data)[header.end() :]
        return _Parser(content, expand_altrep=False, altrep_constructor_dict={}).parse_all()
    return parse_data(data, expand_altrep=False, extension=path.suffix)


class _Parser(ParserXDR):
    def parse_R_object(self, references: Any = None, *_: Any, **__: Any) -> RObject:  # type: ignore[override]
        references = [] if references is None else references
        kind = (flags := self.parse_int()) & 255
        if kind not in (_BYTECODE, _WEAK_REFERENCE, _RAW, *_NAMED_ENVIRONMENTS, *_CONSTANTS):
            self.file.seek(-4, 1)
            return super().parse_R_object(references)
        skipped = RObject(RObjectInfo(RObjectType.NIL, False, False, False, 0, 0), None, None, None)
        if kind == _RAW:
            self.parse_string(self.parse_int())
        elif kind == _BYTECODE:
            self.parse_int()  # the number of repeated cells
            self._skip_constant(_BYTECODE, references)
        elif kind in _NAMED_ENVIRONMENTS:
            self.parse_int()  # always 0
            self._parse_vector_value(references)
        references += [skipped] * (kind in (_WEAK_REFERENCE, *_NAMED_ENVIRONMENTS))
        if flags & 512:  # it has attributes
            self.parse_R_object(references)
        return skipped

    def _skip_constant(self, kind: int, references: list[RObject]) -> None:
        """Skip byte code or one of its constants, whose type code is read already."""
        if kind in (_REPEATED_CELL, _DEFINED_CELL):
            self.parse_int()  # the index of the cell
            if kind == _REPEATED_CELL:
                return
            kind = self.parse_int()
        for _ in range(1 + (kind in _CELLS_WITH_ATTRIBUTES)):
            self.parse_R_object(references)  # any attributes; then the tag, the code or the value
        is_cell = kind in (*_CELLS, *_CELLS_WITH_ATTRIBUTES)
        for _ in range(self.parse_int() if kind == _BYTECODE else 2 * is_cell):
            self._skip_constant(self.parse_int(), references)
