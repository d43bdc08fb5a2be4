"""One piece of code for rows in memory and for rows in partitions.

A fit does two things with rows. It computes something for each, and it adds something up over
all. Here those are `each` and `total`. Given plain arrays, both just call their function.

Given a `Lazy`, `each` gives another: a recipe that makes the value from any one partition.
`total` then makes a pass, in which every partition follows the recipes and sends back only its
small, mergeable result. A pass reads all the data, so `soon` defers a total to the next pass that
is made. Choices that need only a rough look at the rows take it from `sampled`.

To the type checker, a `Lazy` is what it stands for. Any other use of it is an error that says so.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NoReturn, Protocol, cast

import numpy as np
import pandas as pd

from lmkit.errors import DataError

type Merge = Callable[[Any, Any], Any]


def needs_memory(what: str = "this") -> DataError:
    return DataError(
        f"{what} needs all the rows in memory, and the data is in partitions. If it fits, gather "
        "it, with .compute() or lk.read(path). Otherwise use a sample of it."
    )


class NoRows(Exception):
    """A partition has nothing to add."""


class Source(Protocol):
    @property
    def keeps_order(self) -> bool:
        """Whether each row has the same place in the same partition at every pass."""

    def reduce(self, work: Callable[[Any], Any], merge: Merge, columns: Collection[str]) -> Any:
        """Merge what `work` gives for each partition's table. None counts for nothing."""


class Lazy:
    """What `function` gives on a partition, where any `Lazy` among `arguments` is followed too."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.function, self.arguments = function, arguments
        self.roots: list[Root] = _roots_of(arguments)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise needs_memory()

    __array__ = __array_ufunc__ = __bool__ = __len__ = __iter__ = __getitem__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __pow__ = _refuse
    __lt__ = __gt__ = __neg__ = __matmul__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "stand_in"}


class Root(Lazy):
    """Each partition's table, with these columns.

    `sample` has some rows drawn at random, or all if they are few. `stand_in` has those, and a
    row for each rare thing that the fit must know of, such as a level.
    """

    def __init__(
        self, source: Source, columns: Collection[str], sample: Any = None, stand_in: Any = None
    ) -> None:
        self.source, self.columns, self.sample, self.stand_in = source, columns, sample, stand_in
        self.roots, self.keeps_order = [self], source is not None and source.keeps_order
        self.waiting: list[Promise[Any]] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"waiting": []}


def _roots_of(arguments: Sequence[Any]) -> list[Root]:
    found = {id(root): root for a in arguments if isinstance(a, Lazy) for root in a.roots}
    # A pass reads the first root, so one that keeps the order of its rows is put first.
    return sorted(found.values(), key=lambda root: not root.keeps_order)


def each[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function` of rows, now or as a recipe."""
    for argument in arguments:
        if isinstance(argument, Lazy):
            return cast(T, Lazy(function, arguments))
    return function(*arguments)


def add(a: Any, b: Any) -> Any:
    """The usual merge: a sum, field by field in a tuple."""
    if not isinstance(a, tuple):
        return a + b
    return getattr(a, "_make", tuple)(map(add, a, b, strict=True))


class Promise[T]:
    """A total that is worked out when it is asked for, if no earlier pass has done it."""

    def __init__(self, function: Callable[..., T], arguments: Sequence[Any], merge: Merge) -> None:
        self.job: tuple[Any, Sequence[Any], Merge] | None = function, arguments, merge
        self._value: T
        if roots := _roots_of(arguments):
            roots[0].waiting.append(self)

    @property
    def value(self) -> T:
        if (job := self.job) is not None:
            if roots := _roots_of(job[1]):
                waiting, roots[0].waiting = roots[0].waiting, []
                _compute_in_one_pass([self, *(other for other in waiting if other is not self)])
            else:
                self.keep(job[0](*job[1]))
        return self._value

    def keep(self, value: T) -> None:
        self._value, self.job = value, None


def soon[T](function: Callable[..., T], *arguments: Any, merge: Merge = add) -> Promise[T]:
    """As `total`, but computed in the next pass, or when its `value` is first asked for."""
    return Promise(function, arguments, merge)


def total[T](function: Callable[..., T], *arguments: Any, merge: Merge = add) -> T:
    """`function` of all the rows, merged from what it gives on any parts of them."""
    for argument in arguments:
        if isinstance(argument, Lazy):
            return soon(function, *arguments, merge=merge).value
    return function(*arguments)


def _compute_in_one_pass(promises: list[Promise[Any]]) -> None:
    jobs = {promise: job for promise in promises if (job := promise.job)}
    recipes = [Lazy(function, arguments) for function, arguments, _ in jobs.values()]
    roots, merges = _roots_of(recipes), [merge for *_, merge in jobs.values()]
    columns = dict.fromkeys(name for root in roots for name in root.columns)
    found = roots[0].source.reduce(
        partial(_follow_all, recipes), partial(_merge_all, merges), columns
    )
    for promise, value in zip(jobs, found or [None] * len(jobs), strict=True):
        promise.keep(value)


def _follow_all(recipes: list[Lazy], table: Any) -> list[Any]:
    known: dict[int, Any] = {}
    found = []
    for recipe in recipes:
        try:
            found.append(_follow(recipe, table, known))
        except NoRows:
            found.append(None)
    return found


def _follow(value: Any, table: Any, known: dict[int, Any]) -> Any:
    if not isinstance(value, Lazy):
        return value
    if isinstance(value, Root):
        return table
    if id(value) not in known:
        known[id(value)] = value.function(*(_follow(a, table, known) for a in value.arguments))
    return known[id(value)]


def _merge_all(merges: list[Merge], a: list[Any], b: list[Any]) -> list[Any]:
    return [merged(merge, x, y) for merge, x, y in zip(merges, a, b, strict=True)]


def merged(merge: Merge, a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else merge(a, b)


def is_lazy(value: object) -> bool:
    return isinstance(value, Lazy)


def roots_of(value: Any) -> list[Root]:
    """Where a lazy value comes from. A pass for it is made over the first."""
    return _roots_of([value])


def followed[T](value: T, table: Any) -> T:
    """A lazy value on one partition's table."""
    return cast(T, _follow(value, table, {}))


def sampled[T](value: T) -> T:
    """The value itself, or its recipe followed on the stand-in."""
    if not isinstance(value, Lazy):
        return value
    if "stand_in" not in vars(value):
        vars(value)["stand_in"] = value.function(*map(sampled, value.arguments))
    return cast(T, value.stand_in)


def fairly_sampled[T](value: T) -> T:
    """As `sampled`, but on the randomly drawn rows alone, for estimating a quantile."""
    if isinstance(value, Lazy):
        with suppress(NoRows):  # complete rows can be so rare that the sample has none
            return cast(T, followed(value, value.roots[0].sample))
    return sampled(value)


def parts[T](value: T) -> T:
    """A tuple as its fields. Arrays stay lazy, and the others must be the same for all rows."""
    if not isinstance(value, Lazy):
        return value
    example: Any = sampled(value)
    fields = [
        each(itemgetter(i), value) if isinstance(field, np.ndarray) else field
        for i, field in enumerate(example)
    ]
    return cast(T, example._make(fields) if hasattr(example, "_make") else tuple(fields))


def whole[T](record: T) -> T:
    """A dataclass with lazy fields, as one lazy value."""
    lazy = {name: field for name, field in vars(record).items() if isinstance(field, Lazy)}
    if not lazy:
        return record
    bare = replace(cast(Any, record), **dict.fromkeys(lazy))
    return cast(T, each(_filled, bare, tuple(lazy), *lazy.values()))


def _filled(bare: Any, names: Sequence[str], *values: Any) -> Any:
    return replace(bare, **dict(zip(names, values, strict=True)))


def extremes(values: Any) -> tuple[float, float]:
    """The minimum and the maximum. Across partitions, merge them with `widest`."""
    return float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))


def add_by_label(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """The merge for sums by group, since a group can span partitions."""
    return pd.concat([a, b]).groupby(level=list(range(a.index.nlevels)), sort=False).sum()


def widest(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    return min(a[0], b[0]), max(a[1], b[1])
