"""Rows that are totals or means of other rows.

A label alone proves nothing, since "Average" and "Total" are levels too. A labeled row is proven
when each of its numbers equals, to its printed precision, the sum or the mean of a block of the
rows above. A block starts at the top, or after an earlier such row. Totals that stand elsewhere
are proven together, when they add up to the same as the records do.

Coarse numbers can agree by chance. So each match has a rough probability of being a coincidence,
and the rows that share a label are judged together.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import binom

from lmkit.arrays import Floats, Ints
from lmkit.sources.files.grid import Batch
from lmkit.sources.files.numbers import find_decimal_marks, parse_numbers

TAIL_ROWS = 12  # the last rows, among which a table's own statistics are
_TOTAL = r"(grand |sub-? ?)?total(s|e|es)?|sum|(gesamt|zwischen)?summe|(ins)?gesamt|gesamtergebnis"
_MEAN = "means?|averages?|avg"
_STATISTIC = re.compile(
    r"(s\.?[de]\.?m?|st(andar)?d?\.? ?(dev|err)\w*\.?|std|var(iance)?|cv|median|(min|max)(imum)?"
    rf"|n|count|\d\d%|{_TOTAL}|{_MEAN}):?",
    re.IGNORECASE,
)
_KEYWORDS = r"total|sum|gesamt|ergebnis|mean|average|avg|^(over)?all\b"
_PHRASE = r"(?!(above|below|lump)\W)(\W?({0})\b.{{0,40}}|.{{0,200}}\b({0})(:| \(.*\))?)"
_LABELS = [  # by kind; the odd kinds are the bare word
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        _PHRASE.format(_MEAN),
        f"({_MEAN}):?",
        rf"{_PHRASE.format(f'{_TOTAL}|ergebnis')}|overall|all( \w+){{0,2}}",
        f"({_TOTAL}):?",
    )
]
_KEY_BASE = 2**20
_SIGNIFICANT, _SUGGESTIVE = 1e-3, 0.05  # probabilities of a coincidence
_MAX_FAILURES = 50  # more than the matches, after which a label is a level
_CHUNK_ROWS = 2**16


class _Match(NamedTuple):
    is_proven: bool
    is_close: bool  # whether at least as many columns are evidence for it as conflict with it
    chance: float


_NO_MATCH = _Match(False, False, 1.0)


@dataclass
class _Label:
    """The rows that have one kind of label in the same columns."""

    lines: list[int] = field(default_factory=list)
    moments: Any = 0  # each column's count and sum
    matches: dict[int, _Match] = field(default_factory=dict)  # by line
    joint_match: _Match = _NO_MATCH
    failure_count: int = 0


def find_labels(batch: Batch) -> Ints:
    """Return a key for each row's label: 0 for none, negative for a mean, positive for a total.

    Modulo `_KEY_BASE`, its size is 4 * (column + 1) + kind.
    """
    keys = np.zeros(len(batch), np.int64)
    for j, column in enumerate(batch.cells):
        if not (chunks := list(filter(_has_words, filter(len, column.chunks)))):
            continue
        cells = pa.chunked_array(chunks).unique()
        cells = cells.filter(pc.match_substring_regex(cells, _KEYWORDS, ignore_case=True))
        if len(cells):
            kinds = np.array([*map(_classify_label, cells.to_pylist()), -1])
            kinds = kinds[pc.index_in(column, cells).fill_null(-1).to_numpy()]
            column_keys = 4 * (j + 1) + kinds
            keys = np.where((kinds >= 0) & (keys == 0), -column_keys, keys)
            keys = np.where(kinds >= 2, keys.clip(0) % _KEY_BASE**2 * _KEY_BASE + column_keys, keys)
    return keys


def _has_words(chunk: pa.StringArray) -> bool:
    """Whether some byte is a letter past "e". Numbers have none, which spares them the search."""
    _, offsets, data = chunk.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
    return bool((np.frombuffer(data or b"", np.uint8)[start:end] | 32).max(initial=0) > ord("e"))


def _classify_label(cell: str) -> int:
    return next((kind for kind in (3, 2, 1, 0) if _LABELS[kind].fullmatch(cell.strip())), -1)


class Matcher:
    """Compares labeled rows with sums, in the columns that have numbers in `sample`.

    `marks` has the columns to use, each with its decimal mark if that was given.
    """

    def __init__(self, sample: Batch, marks: Mapping[int, str | None], is_workbook: bool) -> None:
        records = sample[find_labels(sample) == 0].cells
        detected = list(map(find_decimal_marks, records))
        usual_mark = max(".,", key=lambda mark: sum(mark in column for column in detected))
        self.marks, self._is_workbook, scales = dict[int, str](), is_workbook, []
        for j, explicit_mark in marks.items():
            mark = explicit_mark or next(iter(detected[j]), usual_mark)
            values = parse_numbers(records[j], mark)
            if len(values := values[np.isfinite(values)]):
                self.marks[j] = mark
                unit = self._find_unit(records[j][:50].to_pylist(), mark)
                multiples = np.round(values / unit).clip(-1e18, 1e18).astype(np.int64)
                step = unit * max(np.gcd.reduce(multiples), 1)  # as for amounts in 500s
                scales.append((values.mean(), values.std(), unit, step))
        self._means, self._spreads, self._units, self._steps = np.reshape(scales, (-1, 4)).T

    def _find_unit(self, cells: list[str | None], mark: str) -> float:
        """Return the value of the finest digit that is printed in `cells`."""
        # A workbook's cell has gained a zero if it had three decimals.
        padding = r"(?:\d{3}(?=0$)|\d*)" if self._is_workbook else r"\d*"
        numbers = (
            re.search(rf"\d[^{mark}eE]*[{mark}]?({padding})(?:[eE]([-+]?\d\d?))?", "0" + (c or ""))
            for c in cells
        )
        return 10.0 ** min(int(number[2] or 0) - len(number[1]) for number in numbers if number)

    def compute_moments(self, batch: Batch) -> Floats:
        """Return, with shape (n_rows, 2, n_columns), 1 for each number and then the number."""
        columns = [parse_numbers(batch.cells[j], mark) for j, mark in self.marks.items()]
        moments = np.zeros((2, len(columns), len(batch)))  # each column is contiguous
        for j, values in enumerate(columns):
            moments[0, j] = is_number = np.isfinite(values)
            np.copyto(moments[1, j], values, where=is_number)
        return moments.transpose(2, 0, 1)

    def match(self, claim: Floats, row: list[str] | None, blocks: Floats, is_total: bool) -> _Match:
        """Compare the moments `claim`, of one `row` or of several, with the best of `blocks`."""
        (claim_counts, values), (counts, sums) = claim, blocks.swapaxes(0, 1)
        sizes, claim_sizes, rounding = counts.clip(1), claim_counts.clip(1), 1e-9 * abs(values)
        if row is not None:
            units = np.array([self._find_unit([row[j]], m) for j, m in self.marks.items()])
            # A workbook stores 3.0 as 3, however many decimals it shows.
            rounding += (np.minimum(units, self._units) if self._is_workbook else units) / 2
        part_counts = sizes + claim_sizes - 1
        # The parts may be rounded, by up to four standard deviations in all. Integers may be exact
        # counts, so there a small difference is evidence for a total, but prevents a proof.
        slack = np.minimum(part_counts / 2, 1.2 * np.sqrt(part_counts)) * self._units
        is_integral = self._units >= 1
        slack = np.where(is_integral, np.minimum(slack, 0.01 * abs(values)) * is_total, slack)
        sum_errors = abs(sums - values) if is_total else np.inf
        mean_errors = np.where(counts > 0, abs(sums / sizes * claim_sizes - values), np.inf)
        is_sum, is_mean = sum_errors <= rounding + slack, mean_errors <= rounding + slack / sizes
        is_rounded = (np.minimum(sum_errors, mean_errors) > rounding) & (claim_counts > 0)
        # A total may average its rates, and repeat a constant, but neither is evidence for it.
        conflict_counts = ((claim_counts > 0) & ~is_mean & ~is_sum).sum(axis=1)
        is_evidence = (is_sum if is_total else is_mean) & (claim_counts > 0)
        widths = rounding + is_rounded * slack / (1 if is_total else sizes)
        widths = np.maximum(widths, self._steps / 2 * (is_total | (values % self._steps == 0)))
        distances = self._spreads * np.sqrt(claim_sizes) + abs(values - self._means * claim_sizes)
        chances = widths / (widths + distances)
        is_informative = is_evidence & (counts >= 2 * claim_sizes) & (values != 0) & (chances < 0.9)
        informative_counts = is_informative.sum(axis=1)
        chance = np.where(is_informative, chances, 1).prod(axis=1)
        chance *= binom(informative_counts + conflict_counts, conflict_counts).clip(max=1e300)
        is_doubtful = is_rounded & (is_integral | (chance >= _SUGGESTIVE)[:, None])
        is_proven = (conflict_counts == 0) & is_evidence.any(axis=1) & ~is_doubtful.any(axis=1)
        # Of several proofs the weakest counts: a copy of the row above may equal a longer sum too.
        best = np.lexsort((np.where(is_proven, -chance, chance), ~is_proven))[0]
        is_close = informative_counts[best] >= max(conflict_counts[best], 1)
        return _Match(bool(is_proven[best]), bool(is_close), min(float(chance[best]), 1.0))


def find_totals(
    batches: Iterable[Batch], sample: Batch, tail: Batch, matcher: Matcher, drops_all: bool
) -> tuple[list[int], list[int]]:
    """Return the lines of the proven rows, and of the unclear ones with the best example first.

    The table starts with `sample` and ends with `tail`. With `drops_all`, a bare "Total" is proof.
    """
    proven, unclear, tail_rows = list[int](), list[int](), tail.to_rows()[::-1]
    last_total, copies = 0, list[int]()  # a later total can prove subtotals of one record each
    for key, label in _match_labels(batches, matcher, int(tail.lines[0])).items():
        column, kind = divmod(abs(key) % _KEY_BASE - 4, 4)
        # The footer is the last rows that have this label, or name a statistic in its column.
        last_cells = zip(tail.lines[::-1].tolist(), (row[column] for row in tail_rows), strict=True)
        footer = dict(takewhile(partial(_is_in_footer, label), last_cells))
        footer = footer if (last := label.lines[-1]) in footer else {}
        statistics = [line for line, cell in footer.items() if _classify_label(cell) < 0]
        below = [line for line in statistics if line > last]
        # SD is also a state, and 25% a dose. A row that a proven total counts is a record.
        above = [
            x for x in statistics if x < last and re.match("[a-z]..", footer[x], re.IGNORECASE)
        ]
        above = [] if label.matches.get(last, _NO_MATCH).is_proven else above
        is_factor = len(pc.unique(sample.cells[column])) < len(sample) or len(sample) < 7
        may_be_level = is_factor and column not in matcher.marks and not (above or below)
        may_be_level &= bool(re.search("(?i)average|avg", footer.get(last, "")))
        is_proven = _judge_label(label, kind, bool(footer), may_be_level)
        if is_proven is not None or (drops_all and kind == 3):
            lines = sorted(
                label.lines, key=lambda line: label.matches.get(line, _NO_MATCH).is_proven
            )
            (proven if is_proven else unclear).extend([*lines, *below])
            unclear += above
            last_total = max(last_total, last) if is_proven and key > 0 else last_total
            continue
        if key > 0 and all(match.is_proven for match in label.matches.values()):
            copies += label.lines
        for line, match in label.matches.items():  # the label is a level, but not in every row
            chance = match.chance * (1 if match.is_proven and line in footer else len(label.lines))
            if chance < _SIGNIFICANT and (match.is_close or key > 0):
                is_certain = match.is_proven and chance < _SIGNIFICANT**2
                (proven if is_certain else unclear).append(line)
    return proven + [line for line in copies if line < last_total], unclear


def _is_in_footer(label: _Label, line_and_cell: tuple[int, str]) -> bool:
    line, cell = line_and_cell
    return line in label.lines[-TAIL_ROWS:] or bool(_STATISTIC.fullmatch(cell))


def _judge_label(label: _Label, kind: int, is_last: bool, may_be_level: bool) -> bool | None:
    """Return True if the rows are proven, False if they are unclear, and None if they are data."""
    matches, joint, count = label.matches.values(), label.joint_match, len(label.lines)
    chance = min(match.chance for match in matches)
    are_all_proven = sum(match.is_proven for match in matches) == count
    is_bare = kind % 2 == 1 and not may_be_level
    max_chance = _SIGNIFICANT if not is_last else 1 if is_bare else _SUGGESTIVE
    if are_all_proven and chance < max_chance:
        return True
    if joint.is_proven and joint.chance < (_SUGGESTIVE if count == 1 else _SIGNIFICANT):
        return True
    if kind >= 2:
        support = sum(m.is_proven or m.is_close or m.chance < _SUGGESTIVE for m in matches)
        is_unclear = 2 * support >= count and chance < (1 if are_all_proven else _SUGGESTIVE)
    else:
        support = sum(m.is_close and m.chance < _SUGGESTIVE for m in matches)
        is_unclear = 2 * support >= count and chance < (
            _SIGNIFICANT if may_be_level else max_chance
        )
        is_unclear |= are_all_proven and is_last and chance < 1
    is_unclear |= count == 1 and is_last and is_bare
    is_unclear |= count == 1 and joint.is_proven and joint.chance < 1
    is_unclear |= joint.chance < (_SUGGESTIVE if joint.is_close else _SIGNIFICANT)
    return False if is_unclear else None


def _match_labels(batches: Iterable[Batch], matcher: Matcher, tail_line: int) -> dict[int, _Label]:
    labels = defaultdict[int, _Label](_Label)
    running = records = np.zeros((2, len(matcher.marks)))
    starts: dict[Any, Floats] = {0: running}  # `running` where a block may start
    for chunk in (b[i : i + _CHUNK_ROWS] for b in batches for i in range(0, len(b), _CHUNK_ROWS)):
        keys, moments, position = find_labels(chunk), matcher.compute_moments(chunk), 0
        records = records + np.tensordot(keys <= 0, moments, 1)
        for key in np.unique(keys[keys != 0]).tolist():
            labels[key].lines += chunk.lines[keys == key].tolist()
            if key > 0:
                labels[key].moments += moments[keys == key].sum(axis=0)
        for index in np.flatnonzero(keys).tolist():
            label, line = labels[key := int(keys[index])], int(chunk.lines[index])
            if label.failure_count > _MAX_FAILURES and line < tail_line:
                continue
            running, position = running + moments[position:index].sum(axis=0), index
            (row,) = chunk[index : index + 1].to_rows()
            blocks = running - np.array(list(starts.values()))
            match = matcher.match(moments[index], row, blocks, key > 0)
            label.matches[line] = match
            label.failure_count += -1 if match.chance < _SUGGESTIVE else 1
            if match.is_proven or (match.is_close and key > 0) or match.chance < _SIGNIFICANT:
                starts[key], position = running, index + 1  # it is in no block
                label.failure_count -= 2 * (key > 0)
            elif key > 0:
                starts[key, "unmatched"] = running + moments[index]
        running = running + moments[position:].sum(axis=0)
    for label in (label for key, label in labels.items() if key > 0):
        label.joint_match = matcher.match(label.moments, None, records[None], True)
    return labels
