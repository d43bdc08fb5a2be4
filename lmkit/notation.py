"""Numbers as R writes them, in column names and in printed tables alike."""

from collections.abc import Sequence
from functools import lru_cache
from math import isfinite


def format_numbers(values: Sequence[float], digits: int) -> list[str]:
    """R's `format(values, digits=digits)`, without the padding.

    All values share one layout, with the fewest decimals that show each to `digits`
    significant digits. It is fixed unless scientific notation would be narrower.
    """
    if not values:
        return []
    whole, decimals, most_digits, exponent_width, negative = 1, 0, 1, 4, False
    scientific, end = f"#.{digits - 1}e", digits + 1
    for value in values:
        if not isfinite(value):
            continue
        text = format(abs(value), scientific)
        power, needed = int(text[end + 1 :]), len(text[:end].rstrip("0")) - 1
        left = power + 1 if power > 0 else 1
        if power >= digits and abs(value) < 10.0**power - 0.5:
            left -= 1  # 99997 rounds up to 1e+05, but has only five digits when fixed
        if value < 0:
            negative = True
            left += 1
        if left > whole:
            whole = left
        if needed - power - 1 > decimals:
            decimals = needed - power - 1
        if needed > most_digits:
            most_digits = needed
        if not -100 < power < 100:
            exponent_width = 5
    fixed_width = whole + decimals + (decimals > 0)
    scientific_width = negative + most_digits + (most_digits > 1) + exponent_width
    layout = f"z.{decimals}f" if fixed_width <= scientific_width else f"z.{most_digits - 1}e"
    return [format(v, layout) if isfinite(v) else _NOT_FINITE[str(float(v))] for v in values]


@lru_cache(maxsize=256)
def format_number(value: float, digits: int = 15) -> str:
    """One number. The default is how R spells a constant in a formula."""
    return format_numbers([value], digits)[0]


_NOT_FINITE = {"nan": "NaN", "inf": "Inf", "-inf": "-Inf"}
