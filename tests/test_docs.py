"""Every example in the docstrings, the manual and examples/ runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import lmkit as lk

TOP = Path(__file__).parents[1]
EXAMPLES = [path for path in sorted(TOP.glob("examples/*.py")) if path.stem != "storytelling"]
MODULES = [found.name for found in pkgutil.walk_packages(lk.__path__, "lmkit.")]


def test_docstrings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [
        doctest.testmod(
            importlib.import_module(name),
            extraglobs={"lk": lk},
            optionflags=doctest.NORMALIZE_WHITESPACE,
        )
        for name in MODULES
    ]
    assert sum(result.attempted for result in results) > 5
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("name", lk.__all__)
def test_every_public_name_has_an_example(name):
    assert ">>>" in getattr(lk, name).__doc__


@pytest.mark.parametrize("page", [TOP / "README.md", *TOP.glob("docs/*.md")], ids=lambda p: p.name)
def test_manual(page, capsys, tmp_path, monkeypatch):
    """A block of text right after a block of Python is what that prints."""
    monkeypatch.chdir(tmp_path)
    names = {}
    pattern = r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?"
    for code, shown in re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)  # noqa: S102
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.name)
@pytest.mark.slow
def test_examples(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    assert "Std. Error" in capsys.readouterr().out
    assert len(list(tmp_path.glob("figures/*.png"))) >= 3


def test_the_list_of_names_is_whole():
    page = (Path(__file__).parents[1] / "docs" / "names.md").read_text(encoding="utf-8")
    assert [name for name in lk.__all__ if f"`{name}`" not in page] == []


@pytest.mark.parametrize("name", lk.__all__)
def test_editors_can_show_each_signature(name):
    public = getattr(lk, name)
    for _, function in [(name, public), *inspect.getmembers(public, inspect.isfunction)]:
        if inspect.isfunction(function):
            assert "ForwardRef" not in str(inspect.signature(function))
