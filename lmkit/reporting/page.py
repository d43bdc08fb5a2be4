"""The pieces of a page that needs no network and no script. All text is escaped here."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from matplotlib import pyplot

from lmkit.display.document import Grid, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2630; background: white;
       max-width: 56rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; line-height: 1.2 }
h2 { font-size: 1.3rem; margin-top: 2.2rem; border-bottom: 1px solid #ccd3d9 }
h3 { font-size: 1.05rem; margin-bottom: 0.3rem }
h2, h3 { break-after: avoid }
li { margin: 0.3rem 0 }
.table { overflow-x: auto; overflow-wrap: normal; margin: 1rem 0; font-size: 0.9rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.12rem 0.6rem; text-align: right }
td { white-space: nowrap }
tbody th { font-weight: normal }
thead { border-bottom: 1px solid }
.pictures { display: flex; flex-wrap: wrap; gap: 1rem; align-items: flex-start }
img { max-width: 100%; break-inside: avoid }
.pictures img { width: 26rem }
.note { color: #55616c; font-size: 0.9rem }
.caution { border-left: 4px solid #d1495b; padding-left: 0.7rem }
pre { background: #f3f5f7; padding: 0.8rem; white-space: pre-wrap }
@media print {
  body { font-size: 10pt; max-width: none; padding: 0 }
  .table { overflow: visible; font-size: 8pt }
  .pictures img { width: 47% }
  tr, li, pre { break-inside: avoid }
}
"""


def page(title: str, pieces: Iterable[str]) -> str:
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"{element('title', title)}\n<style>{_STYLE}</style>\n</head>\n<body>",
            element("h1", title),
            *pieces,
            "</body>\n</html>\n",
        ]
    )


def element(tag: str, text: str, kind: str = "") -> str:
    lines = "\n".join(map(printable, text.split("\n")))
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escape(lines)}</{tag}>"


def paragraph(text: str, kind: str = "") -> str:
    return element("p", text, kind)


def bullets(texts: Sequence[str]) -> str:
    return f"<ul>{''.join(element('li', text) for text in texts)}</ul>" if texts else ""


def scrolling(table: Any) -> str:
    """A table that is too wide for a phone scrolls, and the page does not."""
    return (
        f'<div class="table">{table.html() if isinstance(table, Grid) else table.to_html()}</div>'
    )


def picture(plot: Any, description: str) -> str:
    """An embedded image of a figure, or of the figure of some axes, which is then closed."""
    figure, content = plot.figure, io.BytesIO()
    figure.savefig(content, format="png", dpi=120, metadata={"Software": None})
    pyplot.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    width = min(round(figure.get_figwidth() * 96), 900)
    return f'<img alt="{escape(description)}" width="{width}" src="{source}">'


def side_by_side(pictures: Sequence[str]) -> str:
    return f'<div class="pictures">{"".join(pictures)}</div>'
