"""A run's verdict and results as a piece of HTML, for the report and for notebooks."""

import html

from ptmpi.display import text
from ptmpi.display.report.verdict import judge
from ptmpi.display.run import Run

_COLOURS = {"good": "#1a7f37", "bad": "#cf222e", "unknown": "#9a6700"}


def as_html(run: Run) -> str:
    checks_itself = run.model["kind"] not in ("python", "sample") or "summary" in run.result
    kind, headline, grounds = judge(run.result, checks_itself)
    items = "".join(f"<li>{html.escape(ground)}</li>" for ground in grounds)
    results = html.escape(text.describe_run(run.result | {"warnings": []}))
    bar = f"border-left:6px solid {_COLOURS[kind]};padding-left:1em"
    return (
        f'<section id="verdict" class="{kind}" style="{bar}">'
        f"<h2>{headline}</h2><ul>{items}</ul></section>"
        '<section id="results"><h2>Results</h2>'
        '<div style="max-height:60em;overflow:auto">'
        f"<pre>{results}</pre></div></section>"
    )
