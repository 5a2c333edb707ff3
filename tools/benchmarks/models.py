"""Benchmarks on counter automata, and their tables."""

import argparse
import csv
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .document import format_table, select_columns
from .formulas import build_implication_query
from .results import (
    POLYHEDRA_OPTIONS,
    VERDICTS_BY_STATUS,
    Benchmark,
    Measurement,
    Results,
    Row,
    measure_command,
    measure_in_parallel,
)

Z3_TIMEOUT_SECONDS = 5
EXPECTED_VERDICTS = {"safe": "true", "unsafe": "false", "no-property": "analysed"}
METHODS = {
    "polyhedra": ("Forward, one polyhedron", POLYHEDRA_OPTIONS),
    "forward": ("Forward, by cases", ("--method", "forward")),
    "transformers": ("Transformers", ("--method", "transformers")),
    "lists": ("Transformer lists", ("--method", "transformer-lists")),
    "iterated": ("Iterated transformers", ("--method", "iterated-transformers")),
}
RESTRUCTURINGS = {
    "direct": ("Direct", ()),
    "split": ("Split", ("--restructure", "split")),
    "merged": ("Merged", ("--restructure", "merge")),
    "merged-split": ("Merged, then split", ("--restructure", "merge,split")),
}
STRENGTH_HEADINGS = {
    "stronger": "Stronger",
    "equal": "Equivalent",
    "weaker": "Weaker at some state",
    "error": "Not compared",
}


class Model(NamedTuple):
    path: Path
    expected: str

    def build_row(self, answer: str, measurement: Measurement) -> Row:
        return Row(f"alice/{self.path.stem}", self.expected, answer, measurement.seconds, measurement.peak_mib)

    def run_check(self, options: argparse.Namespace, *arguments: str) -> Measurement:
        return measure_command([options.unloop, "check", *arguments, self.path], options.limit)


def find_models(corpus: Path, *selected_verdicts: str) -> list[Model]:
    index_file = corpus / "alice/expected.tsv"
    if not index_file.is_file():
        sys.exit(f"error: {index_file} does not exist or is not a file")
    entries = csv.DictReader(index_file.read_text().splitlines(), delimiter="\t")
    models = [
        Model(index_file.with_name(f"{entry['case']}.fst"), EXPECTED_VERDICTS[entry["expected"]]) for entry in entries
    ]
    return [model for model in models if model.expected in selected_verdicts]


def run_z3(script: str, options: argparse.Namespace) -> Measurement:
    with tempfile.NamedTemporaryFile("w", suffix=".smt2") as file:
        file.write(script)
        file.flush()
        return measure_command([options.z3, file.name], Z3_TIMEOUT_SECONDS)


@dataclass(frozen=True)
class CheckBenchmark:
    """Runs `unloop check` with `arguments` on the models whose expected verdict is in `selected_verdicts`."""

    arguments: tuple[str, ...]
    selected_verdicts: tuple[str, ...]

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, find_models(options.corpus, *self.selected_verdicts), options)

    def measure_task(self, model: Model, options: argparse.Namespace) -> Row:
        measurement = model.run_check(options, *self.arguments)
        return model.build_row(
            "analysed" if "nothing to prove" in measurement.output else measurement.get_answer(VERDICTS_BY_STATUS),
            measurement,
        )


class HornBenchmark:
    """Runs z3 on the Horn clauses of the models that have a bad region."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, find_models(options.corpus, "true", "false"), options)

    def measure_task(self, model: Model, options: argparse.Namespace) -> Row:
        measurement = run_z3(
            measure_command([options.unloop, "restructure", "--to", "chc", model.path], options.limit).output, options
        )
        verdict = {"sat": "true", "unsat": "false", "unknown": "unknown"}.get(measurement.output.strip(), "error")
        return model.build_row(measurement.get_answer({0: verdict}), measurement)


class InvariantBenchmark:
    """Compares the default invariants with those of convex polyhedra, on the models without a bad region."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, find_models(options.corpus, "analysed"), options)

    def measure_task(self, model: Model, options: argparse.Namespace) -> Row:
        measurements = model.run_check(options), model.run_check(options, *POLYHEDRA_OPTIONS)
        default_invariants, convex_invariants = (
            re.findall(r"^invariant at \w+: (.*)", measurement.output, re.MULTILINE) for measurement in measurements
        )
        if not default_invariants or len(default_invariants) != len(convex_invariants):
            return model.build_row("error", measurements[0])
        match run_z3(
            build_implication_query(default_invariants, convex_invariants)
            + build_implication_query(convex_invariants, default_invariants),
            options,
        ).output.split():
            case ["unsat", "sat"]:
                return model.build_row("stronger", measurements[0])
            case ["unsat", "unsat"]:
                return model.build_row("equal", measurements[0])
            case ["sat", _]:
                return model.build_row("weaker", measurements[0])
        return model.build_row("error", measurements[0])


Z3_BENCHMARKS: dict[str, Benchmark] = {"models-z3": HornBenchmark(), "models-invariants": InvariantBenchmark()}
BENCHMARKS: dict[str, Benchmark] = {
    "models": CheckBenchmark((), tuple(EXPECTED_VERDICTS.values())),
    **Z3_BENCHMARKS,
    **{
        f"models-{method}-{restructuring}": CheckBenchmark((*method_options, *restructure_options), ("true",))
        for method, (_, method_options) in METHODS.items()
        for restructuring, (_, restructure_options) in RESTRUCTURINGS.items()
    },
}


def format_expected_count(rows: list[Row], expected: str) -> str:
    answers = [row.answer for row in rows if row.expected == expected]
    return f"{answers.count(expected)} of {len(answers)}" if answers else ""


def format_total_time(rows: list[Row]) -> str:
    return f"{sum(row.seconds for row in rows):.2f} s"


def format_z3_table(results: Results) -> str:
    decided_tasks = {row.task for row in results.get("models-z3", []) if row.is_solved}
    decided_tasks &= {row.task for row in results.get("models", [])}
    lines = []
    for tool, rows in select_columns(results, {"models": "`unloop check`", "models-z3": "z3's Horn solver"}).items():
        counts = [format_expected_count(rows, expected) for expected in EXPECTED_VERDICTS.values()]
        times = [format_total_time(rows), format_total_time([row for row in rows if row.task in decided_tasks])]
        lines.append([tool, *counts, sum(row.is_wrong for row in rows), *times])
    headings = [
        "Tool",
        "Proved",
        "Refuted",
        "Analysed",
        "Wrong",
        "Time",
        f"Time on the {len(decided_tasks)} that z3 decides",
    ]
    return format_table(headings, lines)


def format_method_table(results: Results) -> str:
    def format_cell(rows: list[Row]) -> str:
        wrong_count = sum(row.is_wrong for row in rows)
        return f"{format_expected_count(rows, 'true')}, {format_total_time(rows)}" + (
            f", {wrong_count} wrong" if wrong_count else ""
        )

    lines = []
    for method, (heading, _) in METHODS.items():
        row_sets = [results.get(f"models-{method}-{restructuring}") for restructuring in RESTRUCTURINGS]
        if any(row_sets):
            lines.append([heading, *(format_cell(rows) if rows else "" for rows in row_sets)])
    return format_table(["Analysis", *(heading for heading, _ in RESTRUCTURINGS.values())], lines)


def format_strength_table(results: Results) -> str:
    answers = [row.answer for row in results.get("models-invariants", [])]
    lines = [["By default", *map(answers.count, STRENGTH_HEADINGS)]] if answers else []
    return format_table(["Invariants", *STRENGTH_HEADINGS.values()], lines)


def format_tables(results: Results) -> dict[str, str]:
    return {
        "models": format_z3_table(results),
        "model-methods": format_method_table(results),
        "model-invariants": format_strength_table(results),
    }
