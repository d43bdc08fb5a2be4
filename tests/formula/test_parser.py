import random

import pytest

import lmkit as lk
from lmkit.formula.terms import read_formula

PIECES = """
    x z a o l . 0 1 2 3 -1 0.5 'a1' TRUE NA NULL + + - * / : ^ %in% ( ) ) ) , , = > == & | !
    I( log( C( poly( cut( c( factor( ifelse( bs( ns( scale( offset( relevel( pmin( cbind(
    interaction( as.numeric( mean( quantile( round( Treatment( Sum levels= df= [ ] `
"""


@pytest.mark.parametrize(
    ("formula", "words", "culprit"),
    [
        ("y ~ x +", "ends too soon", ""),
        ("y ~ x + * z", "unexpected '*'", "*"),
        ("y ~ log(x", "never closed", "("),
        ("y ~ x)", "closes nothing", ")"),
        ("y ~ my var", "back-quotes", "var"),
        ("y ~ `my var", "never closed", "`"),
        ("y ~ x ~ z", "only one", "~"),
        ("y = x", "needs a '~'", "="),
        ("y ~ I(x = 2 = 3)", "'=='", "="),
        ("y ~ d$x", "unexpected '$'", "$"),
        ("y ~ 2 * x", "I(...)", "2"),
        ("y ~ x^0.5", "I(x^0.5)", "x^0.5"),
        ("y ~ x:(1 | g)", "stands alone", "x:(1 | g)"),
        ("y ~ (1 | a + b)", "a term each", "a + b"),
        ("y ~ (0 | g)", "write 1 for an intercept", "0"),
        ("y ~ (1 | a | b)", "one bar", "1 | a | b"),
        ("y ~ (1 | a) - (1 | b)", "no random term (1 | b)", "1 | b"),
        ("y ~ x:offset(z)", "offset", "offset(z)"),
        ("y ~ I(1 < x < 3)", "do not chain", "<"),
        ("y ~ 'x'", "`x`", "'x'"),
    ],
)
def test_bad_syntax_is_underlined(formula, words, culprit):
    with pytest.raises(lk.FormulaError) as caught:
        read_formula(formula)
    message, shown, carets = str(caught.value).splitlines()
    assert words in message
    assert shown[carets.index("^") : len(carets)] == culprit


def test_five_thousand_terms():
    names = [f"x{i}" for i in range(5000)]
    assert list(read_formula("y ~ " + " + ".join(names)).labels) == names
    assert len(read_formula("y ~ I(" + " - ".join(names) + ")").terms) == 1


@pytest.mark.parametrize(
    ("opening", "closing"), [("(", ")"), ("abs(", ")"), ("I(1 + ", ")"), ("-", "")]
)
def test_a_hundred_levels_of_nesting_and_no_more(opening, closing, made_up):
    assert len(lk.model_matrix(f"~ {opening * 100}x{closing * 100}", made_up)) == len(made_up)
    for depth in (101, 20_000):
        with pytest.raises(lk.FormulaError, match="100 levels"):
            read_formula(f"~ {opening * depth}x{closing * depth}")


@pytest.mark.parametrize("right", ["({})^12".format, lambda terms: terms.replace("+", "*")])
def test_an_explosion_of_terms_is_refused(right):
    with pytest.raises(lk.FormulaError, match="100,000"):
        read_formula("y ~ " + right(" + ".join(f"x{i}" for i in range(60))))


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').getcwd()",
        "eval('1')",
        "x.__class__",
        "np.load('f')",
        "secret",
        "(lambda: 1)()",
    ],
)
def test_a_formula_reaches_no_code_and_no_variable_of_the_caller(term, made_up):
    secret = made_up.x  # noqa: F841
    with pytest.raises(lk.FormulaError):
        lk.lm(f"y ~ {term}", made_up)


@pytest.mark.filterwarnings("ignore::lmkit.FitWarning")
@pytest.mark.slow
def test_any_text_gives_a_fit_or_an_error_of_our_own(made_up):
    pieces = PIECES.split()
    chance, fitted = random.Random(1), 0
    for _ in range(20_000):
        text = " ".join(chance.choices(pieces, k=chance.randint(1, 7)))
        formula = "y ~ " + text + ")" * (text.count("(") - text.count(")"))
        try:
            fit = lk.lm(formula, made_up)
        except lk.FormulaError, lk.DataError:
            continue
        fitted += 1
        assert {frozenset(term.split(":")) for term in fit.update(". ~ .").terms} == {
            frozenset(term.split(":")) for term in fit.terms
        }
    assert fitted > 200


def test_an_argument_can_have_a_quoted_name(made_up):
    columns = lk.model_matrix("~ 0 + cbind(`my x` = x, _z = z)", made_up).columns
    assert [name.rpartition(")")[2] for name in columns] == ["my x", "_z"]
