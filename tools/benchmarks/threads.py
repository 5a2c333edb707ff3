"""Benchmarks on multithreaded programs, and their tables."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

from .document import format_table
from .loops import ScorerBenchmark
from .models import format_expected_count, format_total_time
from .results import VERDICTS_BY_STATUS, Benchmark, Measurement, Results, Row, measure_command, measure_in_parallel

EXAMPLE_DIRECTORY = Path(__file__).resolve().parents[2] / "testdata/threads"
UNSAFE_SUFFIX = "-unsafe"
SCHEMES = ("lazy", "eager", "eager+", "interference")
DOMAINS = ("intervals", "octagons", "polyhedra")


def run_check(program: Path, options: argparse.Namespace, *arguments: str) -> Measurement:
    return measure_command([options.unloop, "check", "--property", "unreach-call", *arguments, program], options.limit)


@dataclass(frozen=True)
class ExampleBenchmark:
    """One row per program, and for a safe program also one row PROGRAM/LINE per reported check."""

    arguments: tuple[str, ...] = ()
    includes_unsafe_variants: bool = False

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        programs = [
            path
            for path in sorted(EXAMPLE_DIRECTORY.glob("*.c"))
            if self.includes_unsafe_variants or not path.stem.endswith(UNSAFE_SUFFIX)
        ]
        checks: list[Row] = []

        def measure_task(program: Path, options: argparse.Namespace) -> Row:
            measurement = run_check(program, options, *self.arguments)
            is_safe = not program.stem.endswith(UNSAFE_SUFFIX)
            for line, status in re.findall(
                r":(\d+): (proved|unknown): assertion", measurement.output if is_safe else ""
            ):
                checks.append(Row(f"{program.stem}/{line}", "proved", status, 0))
            return Row(
                program.stem,
                str(is_safe).lower(),
                measurement.get_answer(VERDICTS_BY_STATUS),
                measurement.seconds,
                measurement.peak_mib,
            )

        return sorted(measure_in_parallel(measure_task, programs, options) + checks)


EXAMPLE_BENCHMARKS: dict[str, Benchmark] = {
    "threads-examples": ExampleBenchmark(includes_unsafe_variants=True),
    **{
        f"threads-{scheme}-{domain}": ExampleBenchmark(("--scheme", scheme, "--domain", domain))
        for scheme in SCHEMES
        for domain in DOMAINS
    },
}
BENCHMARKS: dict[str, Benchmark] = {
    "threads": ScorerBenchmark("check", ("threads",), base_directory="."),
    **EXAMPLE_BENCHMARKS,
}


def format_score_table(rows: list[Row]) -> str:
    if not rows:
        return ""
    counts = [
        format_expected_count(rows, "true"),
        format_expected_count(rows, "false"),
        sum(row.is_wrong for row in rows),
    ]
    line = ["`unloop check`", *counts, format_total_time([row for row in rows if row.is_solved])]
    return format_table(["Tool", "Proved", "Refuted", "Wrong", "Time on those decided"], [line])


def format_program_table(rows: list[Row]) -> str:
    def format_outcome(name: str) -> str:
        return "".join(f"{row.answer}, {row.seconds:.2f} s" for row in rows if row.task == name)

    lines = [
        [f"`{name}`", format_expected_count([row for row in rows if row.directory == name], "proved")]
        + [format_outcome(name), format_outcome(name + UNSAFE_SUFFIX)]
        for name in (row.task for row in rows if row.expected == "true")
    ]
    return format_table(["Program", "Checks proved", "Verdict", "Unsafe variant"], lines)


def format_scheme_table(results: Results) -> str:
    # An analysis that times out reports no checks.
    checks = {row.task for name in EXAMPLE_BENCHMARKS for row in results.get(name, []) if row.expected == "proved"}

    def format_cell(rows: list[Row]) -> str:
        text = f"{sum(row.answer == 'proved' for row in rows)} of {len(checks)}, {format_total_time(rows)}"
        failure_counts = {
            "wrong": sum(row.is_wrong for row in rows),
            "timed out": sum(row.answer == "timeout" for row in rows),
        }
        return text + "".join(f", {count} {label}" for label, count in failure_counts.items() if count)

    lines = []
    for scheme in SCHEMES:
        row_sets = [results.get(f"threads-{scheme}-{domain}") for domain in DOMAINS]
        if any(row_sets):
            lines.append([f"`{scheme}`", *(format_cell(rows) if rows else "" for rows in row_sets)])
    return format_table(["Scheme", *map(str.capitalize, DOMAINS)], lines)


def format_tables(results: Results) -> dict[str, str]:
    return {
        "threads": format_score_table(results.get("threads", [])),
        "thread-examples": format_program_table(results.get("threads-examples", [])),
        "thread-schemes": format_scheme_table(results),
    }
