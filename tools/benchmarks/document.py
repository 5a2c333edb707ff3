"""Formats Markdown tables and writes them into the benchmark document."""

import re
from collections.abc import Sequence
from pathlib import Path

from .results import Results


def select_columns(results: Results, columns: dict[str, str]) -> Results:
    """Map each heading in `columns` to the rows of its benchmark, omitting benchmarks without `results`."""
    return {heading: results[benchmark] for benchmark, heading in columns.items() if results.get(benchmark)}


def format_table(headings: Sequence[str], lines: Sequence[Sequence[object]], alignment: str = "--:") -> str:
    delimiter_row = ["---", *[alignment] * (len(headings) - 1)]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in [headings, delimiter_row, *lines]) if lines else ""


def update_tables(tables: dict[str, str], document: Path) -> None:
    text = document.read_text() if document.exists() else "# Benchmarks\n"
    for name, table in tables.items():
        if table:
            block = f"<!-- {name} -->\n\n{table}\n<!-- /{name} -->"
            existing_block = re.search(f"<!-- {name} -->.*?<!-- /{name} -->", text, re.DOTALL)
            text = text.replace(existing_block[0], block) if existing_block else f"{text}\n{block}\n"
    document.write_text(text)
