from lmkit.display.document import Summary
from lmkit.display.statistics import coefficient_table
from lmkit.notation import format_numbers
from tests.reference import from_r


def test_vectors_get_the_digits_of_r():
    for case in from_r("numbers")["vectors"]:
        assert format_numbers(case["values"], case["digits"]) == case["text"], case


def test_coefficient_tables_get_the_digits_alignment_and_wrapping_of_r():
    for case in from_r("numbers")["tables"]:
        printed = str(Summary(coefficient_table(case["names"], *case["columns"])))
        assert printed.splitlines() == case["text"]
