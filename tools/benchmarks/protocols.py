"""Benchmarks on Cubicle's protocols, and their tables."""

import argparse
import csv
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from .document import format_table, select_columns
from .results import VERDICTS_BY_STATUS, Benchmark, Results, Row, measure_command, measure_in_parallel

TIMEOUT_SECONDS = 20
PUBLISHED_TIMEOUT_SECONDS = 60
Z3_TIMEOUT_SECONDS = 600
# Below this CPU time, Cubicle's startup overhead dominates.
MIN_COMPARED_SECONDS = 0.1
# Rows have millisecond resolution, and the geometric mean requires positive ratios.
TIME_RESOLUTION_SECONDS = 0.001
ANSWERS = {"safe": "true", "unsafe": "false"}
PUBLISHED_MODELS = {
    "szymanski_at": "Szymanski_at",
    "german_baukus": "German_Baukus",
    "german.ctc": "German.CTC",
    "german_pfs": "German_pfs",
    "chandra_toueg": "Chandra-Toueg",
    "szymanski_na": "Szymanski_na",
    "flash_nodata": "Flash_nodata",
    "flash": "Flash",
}


def read_baseline(file: Path) -> list[Row]:
    """Parse Cubicle's results from `file`. Its verdicts become the expected verdicts."""
    rows = []
    for line_number, entry in enumerate(csv.DictReader(file.read_text().splitlines(), delimiter="\t", restval=""), 2):
        try:
            verdict, resource_usage = entry["verdict"], (float(entry["brab2_cpu_seconds"]), float(entry["peak_mb"]))
            rows.append(Row(entry["model"], ANSWERS.get(verdict, "?"), ANSWERS.get(verdict, verdict), *resource_usage))
        except (KeyError, ValueError):
            sys.exit(f"error: {file}:{line_number}: expected the columns model, verdict, brab2_cpu_seconds and peak_mb")
    return rows


def find_model_file(name: str, options: argparse.Namespace) -> Path:
    file = Path(options.corpus, "cubicle", f"{name}.cub")
    return file if file.is_file() else sys.exit(f"error: {file} does not exist or is not a file")


class CubicleBaseline:
    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return read_baseline(options.baseline)[:: options.every]


class CheckBenchmark:
    """Runs `unloop check` on each model of the baseline."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, read_baseline(options.baseline), options)

    def measure_task(self, cubicle_row: Row, options: argparse.Namespace) -> Row:
        timeout = PUBLISHED_TIMEOUT_SECONDS if cubicle_row.task in PUBLISHED_MODELS else TIMEOUT_SECONDS
        measurement = measure_command([options.unloop, "check", find_model_file(cubicle_row.task, options)], timeout)
        return Row(
            cubicle_row.task,
            cubicle_row.expected,
            measurement.get_answer(VERDICTS_BY_STATUS),
            measurement.seconds,
            measurement.peak_mib,
        )


class CertificateBenchmark:
    """Runs z3 on the certificates of PUBLISHED_MODELS, the protocols of the talk on BRAB."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, list(PUBLISHED_MODELS), options)

    def measure_task(self, name: str, options: argparse.Namespace) -> Row:
        with tempfile.NamedTemporaryFile("r", suffix=".smt2") as file:
            command = [options.unloop, "check", "--certificate", file.name, find_model_file(name, options)]
            if measure_command(command, PUBLISHED_TIMEOUT_SECONDS).status != 0:
                return Row(name, "accepted", "no proof", 0)
            obligation_count = Path(file.name).read_text().count("(check-sat")
            measurement = measure_command([options.z3, file.name], Z3_TIMEOUT_SECONDS)
        is_accepted = 0 < obligation_count == measurement.output.splitlines().count("unsat")
        return Row(
            name,
            "accepted",
            measurement.get_answer({0: "accepted" if is_accepted else "rejected"}),
            measurement.seconds,
        )


BASELINE_BENCHMARKS: dict[str, Benchmark] = {"protocols": CheckBenchmark(), "protocols-cubicle": CubicleBaseline()}
Z3_BENCHMARKS: dict[str, Benchmark] = {"protocols-certificates": CertificateBenchmark()}
BENCHMARKS = {**BASELINE_BENCHMARKS, **Z3_BENCHMARKS}


def is_decided(row: Row) -> bool:
    return row.answer in ANSWERS.values() and row.seconds <= TIMEOUT_SECONDS


def format_outcome(row: Row) -> str:
    return f"{row.seconds:.2f} s" if row.answer == row.expected else f"{row.answer}, {row.seconds:.2f} s"


def format_count_table(results: Results) -> str:
    lines = []
    for tool, rows in select_columns(results, {"protocols": "`unloop check`", "protocols-cubicle": "Cubicle"}).items():
        answers = [row.answer for row in rows if is_decided(row)]
        lines.append([tool, f"{len(answers)} of {len(rows)}", answers.count("true"), answers.count("false")])
    return format_table(["Tool", f"Decided in {TIMEOUT_SECONDS} s", "Safe", "Unsafe"], lines)


def format_comparison_table(pairs: list[tuple[Row, Row]]) -> str:
    """Compare CPU times in `pairs`. A model that only Cubicle decides counts with unloop's elapsed CPU time."""
    decided_pairs = [(unloop_row, cubicle_row) for unloop_row, cubicle_row in pairs if is_decided(cubicle_row)]
    if not decided_pairs:
        return ""
    lines = [
        [
            "Disagreements",
            ", ".join(f"`{unloop_row.task}`" for unloop_row, _ in decided_pairs if unloop_row.is_wrong) or "none",
        ]
    ]
    compared_pairs = [
        (unloop_row, cubicle_row)
        for unloop_row, cubicle_row in decided_pairs
        if cubicle_row.seconds > MIN_COMPARED_SECONDS
    ]
    if compared_pairs:
        ratio = geometric_mean(
            max(unloop_row.seconds, TIME_RESOLUTION_SECONDS) / cubicle_row.seconds
            for unloop_row, cubicle_row in compared_pairs
        )
        subset = f"the {len(compared_pairs)} where Cubicle exceeds {MIN_COMPARED_SECONDS} s"
        heading = f"CPU time ratio, on {subset} (geometric mean)"
        lines.append([heading, f"{ratio:.3f}"])
    slowdown, task = max(
        (unloop_row.seconds - cubicle_row.seconds, unloop_row.task) for unloop_row, cubicle_row in decided_pairs
    )
    lines.append(["Maximum slowdown", f"{slowdown * 1000:.0f} ms (`{task}`)" if slowdown > 0 else "never slower"])
    return format_table([f"On the {len(decided_pairs)} models that Cubicle decides", "`unloop check`"], lines)


def format_published_models_table(pairs: list[tuple[Row, Row]], certificates: list[Row]) -> str:
    certificate_outcomes = {row.task: format_outcome(row) for row in certificates}
    lines = [
        [title, unloop_row.answer, f"{unloop_row.seconds:.2f} s", f"{unloop_row.peak_mib or 0:.0f} MiB"]
        + [certificate_outcomes.get(name, ""), format_outcome(cubicle_row)]
        for name, title in PUBLISHED_MODELS.items()
        for unloop_row, cubicle_row in pairs
        if unloop_row.task == name
    ]
    return format_table(["Protocol", "Verdict", "Time", "Memory", "z3 on the certificate", "Cubicle"], lines)


def format_undecided_table(pairs: list[tuple[Row, Row]]) -> str:
    lines = [
        [f"`{pair[0].task}`", *(f"{row.answer}, {row.seconds:.2f} s" for row in pair)]
        for pair in pairs
        if not all(map(is_decided, pair))
    ]
    return format_table(["Model", "`unloop check`", "Cubicle"], lines)


def format_tables(results: Results) -> dict[str, str]:
    baseline = {row.task: row for row in results.get("protocols-cubicle", [])}
    pairs = [(row, baseline[row.task]) for row in results.get("protocols", []) if row.task in baseline]
    return {
        "protocols": format_count_table(results),
        "protocol-times": format_comparison_table(pairs),
        "protocol-talk": format_published_models_table(pairs, results.get("protocols-certificates", [])),
        "protocols-undecided": format_undecided_table(pairs),
    }
