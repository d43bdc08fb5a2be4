"""Tables whose cells are separated by runs of spaces and tabs, which no CSV dialect describes."""

import re

from lmkit.errors import DataError

# R's write.table puts a backslash before a quote, and not before a backslash.
_TOKEN = re.compile(r""""(?:[^"\\]++|\\"|\\|"")*"(?!\S)|'[^'\r\n]*'(?!\S)|\S+|\n""", re.ASCII)
# R quotes its names and text, but not its times, which contain a space.
_R_TOKEN = re.compile(rf"\d{{4}}-\d\d-\d\d \d\d:\d\d\S*|{_TOKEN.pattern}", re.ASCII)


def classify_whitespace(delimiter: str, lines: list[str]) -> str:
    """Return " " if runs of whitespace separate the cells of `lines`, or else `delimiter`."""
    widths = [len(_R_TOKEN.findall(line)) for line in lines]
    width, is_rectangular = max(widths[::-1], key=widths.count), len(set(widths)) == 1
    if delimiter == "\t":
        is_padded = len({line.count("\t") for line in lines}) > 1
        is_mixed = is_padded or all(' "' in line for line in lines[1:])
        return " " if is_rectangular and is_mixed else "\t"
    start = widths.index(width)
    start -= start > 0 and widths[start - 1] == width - 1  # row names have no header cell
    table = [line for line in lines[start:] if not line.startswith("#")] or lines
    has_delimiter = "," in table[0] or re.search(r"[;|]|\D,|,(?!\d)", "\n".join(table[:3]))
    if width < 2 or has_delimiter or 2 * widths.count(width) < len(table):
        return delimiter
    if any(re.search(r'[\d"]', line) for line in lines):
        return " "
    if is_rectangular and len(set(lines)) == len(lines) and width < 4:
        raise DataError(
            "its spaces may be delimiters. Give separator=' ' if so, or ',' for one column."
        )
    return " " if is_rectangular else delimiter


def convert_to_tabs(block: bytes, is_from_r: bool) -> bytes:
    """Put one tab for each run of whitespace between cells."""
    if not (b'"' in block or b"'" in block):
        return b"".join(b"\t".join(line.split()) + b"\n" for line in block.splitlines())
    text = block.decode()
    tokens = (_R_TOKEN if is_from_r else _TOKEN).findall(re.sub(r"\r\n?", "\n", text))
    if '\\"' in text or "'" in text:
        tokens = [_requote(t) if t[0] == t[-1] in "\"'" and len(t) > 1 else t for t in tokens]
    return "\t".join(tokens).replace("\t\n", "\n").replace("\n\t", "\n").encode()


def _requote(token: str) -> str:
    content = token[1:-1].replace('"' if token[0] == "'" else '\\"', '""')
    return f'"{content}"'
