"""The paper's table, and tables as text, HTML, Markdown, LaTeX and CSV. Labels stay text in each."""

import re
import shutil
import sys
from collections.abc import Container, Hashable, Sequence
from html import escape

import pandas as pd
from rich.cells import cell_len, set_cell_size

from mordjax.files import safe_cell

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "†": r"\dag{}", "–": "--"},
}


def printable(text: object) -> str:
    """One line, with nothing that a terminal would obey or XML would refuse."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", str(text))


def number(value: float, form: str = ".2f") -> str:
    return "" if pd.isna(value) else format(value, form)


def paper_table(
    summary: pd.DataFrame,
    references: pd.DataFrame,
    labels: list[str],
    marked: Container[tuple[int, str]],
    held_out: str,
) -> pd.DataFrame:
    """Pairs down, methods across, then what concerns the mean over pairs. `marked` cells get a dagger."""

    def dagger(row: int, column: Hashable) -> str:
        return "†" if (row, column) in marked else ""

    columns = {}
    for name, rows in summary.groupby("method", sort=False):
        cells = [
            "±".join(filter(None, (number(row.mean), number(row.sd)))) + dagger(i, name)
            for i, row in enumerate(rows[["mean", "sd"]].itertuples())
        ]
        mean = rows.iloc[-1]
        interval = "–".join(filter(None, (number(mean["low"]), number(mean["high"]))))
        seconds = number(mean["labelled_seconds"], ",.0f")
        columns[name] = [*cells, interval, number(mean["macro_f1"]), number(mean["source_f1"]), seconds]
    footers = ["95% interval", "macro-F1", held_out, "seconds labelled"]
    for name, values in references.drop(columns=labels).dropna(axis=1, how="all").items():
        form = ",.0f" if name in ("recordings", "people") else ".2f"
        cells = [number(value, form) + dagger(i, name) for i, value in enumerate(values)]
        columns[name.replace("_", " ")] = cells + [""] * len(footers)
    rows = references[labels].to_numpy().tolist()[:-1]
    rows += [[name] + [""] * (len(labels) - 1) for name in ("mean", *footers)]
    table = pd.DataFrame(columns, pd.MultiIndex.from_tuples(rows, names=labels))
    return table if summary["labelled_seconds"].any() else table.iloc[:-1]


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

    def line(row: list[str], headers: int) -> str:
        cells = (f"<th>{cell}</th>" if i < headers else f"<td>{cell}</td>" for i, cell in enumerate(row))
        return f"<tr>{''.join(cells)}</tr>\n"

    # The two classes keep a notebook from reading a $ in a label as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore"><table>'
        + (f"<caption>{escape(title)}</caption>" if title else "")
        + f"<thead>{line(head, len(head))}</thead><tbody>{''.join(line(row, labels) for row in body)}</tbody>"
        + f"</table>{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
    )


def as_markdown(title: str, table: pd.DataFrame, notes: Sequence[str]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", printable(text))

    head, *body = [f"| {' | '.join(map(plain, row))} |" for row in _cells(table)]
    rule = "|---" * (table.index.nlevels + table.shape[1]) + "|"
    return "\n".join([f"## {plain(title)}", "", head, rule, *body, "", *(f"- {plain(n)}" for n in notes), ""])


def as_latex(title: str, table: pd.DataFrame, notes: Sequence[str], pairs: int) -> str:
    """A float for the packages booktabs and graphicx, shrunk if it is wider than the line."""

    def plain(text: str) -> str:
        return printable(text).translate(str.maketrans(_LATEX))

    head, *body = [" & ".join(map(plain, row)) + r" \\" for row in _cells(table)]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{plain(' '.join([f'{title}.', *notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.index.nlevels}{'c' * table.shape[1]}}}",
        *(r"\toprule", head, r"\midrule", *body[:pairs], r"\midrule", *body[pairs:], r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(table: pd.DataFrame) -> str:
    guarded = table.rename(columns=safe_cell)
    for name in guarded.select_dtypes(exclude=["number", "bool"]):
        guarded[name] = guarded[name].map(lambda cell: safe_cell(cell) if isinstance(cell, str) else cell)
    return guarded.to_csv(index=False, float_format="%.6g", lineterminator="\n")
