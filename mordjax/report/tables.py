"""Tables as text, HTML, Markdown, LaTeX and CSV. Labels stay text in each."""

import re
import shutil
import sys
from collections.abc import Sequence
from html import escape

import pandas as pd
from rich.cells import cell_len, set_cell_size

from mordjax.files import safe_cell

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "†": r"\dag{}", "‡": r"\ddag{}", "–": "--"},
}


def printable(text: object) -> str:
    """One line, with nothing that a terminal would obey or XML would refuse."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", str(text))


def number(value: float, form: str = ".2f") -> str:
    return "" if pd.isna(value) else format(value, form)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _cells(table: pd.DataFrame) -> list[list[str]]:
    labels = table.index.to_frame().to_numpy().tolist()
    body = [[*left, *right] for left, right in zip(labels, table.to_numpy().tolist(), strict=True)]
    return [[printable(cell) for cell in row] for row in ([*table.index.names, *table.columns], *body)]


def as_text(title: str, table: pd.DataFrame, notes: Sequence[str] = ()) -> str:
    """Columns that do not fit a terminal continue in a block beneath."""
    limit = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    padded = []
    for texts in zip(*_cells(table), strict=True):
        width = max(map(cell_len, texts))
        padded.append([set_cell_size(text, width) + "  " for text in texts])
    labels = padded[: table.index.nlevels]
    blocks: list[list[list[str]]] = []
    for column in padded[len(labels) :]:
        if not blocks or sum(cell_len(cells[0]) for cells in (*blocks[-1], column)) - 2 > limit:
            blocks.append([*labels])
        blocks[-1].append(column)
    body = ["\n".join("".join(row).rstrip() for row in zip(*block, strict=True)) for block in blocks]
    return "\n\n".join([printable(title), *body, "\n".join(map(printable, notes))]).rstrip()


def as_html(table: pd.DataFrame, title: str = "", notes: Sequence[str] = ()) -> str:
    head, *body = [[escape(cell) for cell in row] for row in _cells(table)]
    labels = table.index.nlevels

    def line(row: list[str]) -> str:
        # A footer's name spans the empty labels after it, and so widens no column.
        spans = labels > 1 and not any(row[1:labels])
        left = f'<th colspan="{labels}">{row[0]}</th>' if spans else tagged("th", row[:labels])
        return f"<tr>{left}{tagged('td', row[labels:])}</tr>\n"

    def tagged(tag: str, cells: list[str]) -> str:
        return "".join(f"<{tag}>{cell}</{tag}>" for cell in cells)

    # The two classes keep a notebook from reading a $ in a label as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore"><table>'
        + (f"<caption>{escape(title)}</caption>" if title else "")
        + f"<thead><tr>{tagged('th', head)}</tr></thead><tbody>{''.join(map(line, body))}</tbody>"
        + f"</table>{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
    )


def as_markdown(title: str, table: pd.DataFrame, notes: Sequence[str]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", printable(text))

    head, *body = [f"| {' | '.join(map(plain, row))} |" for row in _cells(table)]
    rule = "|---" * (table.index.nlevels + table.shape[1]) + "|"
    return "\n".join([f"## {plain(title)}", "", head, rule, *body, "", *(f"- {plain(n)}" for n in notes), ""])


def as_latex(title: str, table: pd.DataFrame, notes: Sequence[str], footers: int = 0) -> str:
    """A float for the packages booktabs and graphicx, shrunk if it is wider than the line."""

    def plain(text: str) -> str:
        return printable(text).translate(str.maketrans(_LATEX))

    head, *body = [" & ".join(map(plain, row)) + r" \\" for row in _cells(table)]
    if footers:
        body.insert(-footers, r"\midrule")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{plain(' '.join([f'{title}.', *notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.index.nlevels}{'c' * table.shape[1]}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(table: pd.DataFrame) -> str:
    guarded = table.rename(columns=safe_cell)
    for name in guarded.select_dtypes(exclude=["number", "bool"]):
        guarded[name] = guarded[name].map(lambda cell: safe_cell(cell) if isinstance(cell, str) else cell)
    return guarded.to_csv(index=False, float_format="%.6g", lineterminator="\n")
