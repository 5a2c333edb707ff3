"""Counts the loops of real-world programs by rewrite outcome."""

# mypy: disable-error-code="import-not-found, import-untyped"

import argparse
import json
import re
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from .document import format_table
from .results import Benchmark, Results, Row, measure_command, measure_in_parallel

CPU_TIMEOUT_SECONDS = 60
REWRITTEN = "rewritten"
MAX_LISTED_REASONS = 10


def read_data_model(program: Path) -> str:
    task = program.with_suffix(".yml")
    options = yaml.safe_load(task.read_text()).get("options", {}) if task.exists() else {}
    return str(options.get("data_model", "LP64"))


def generalize_reason(reason: str) -> str:
    """Removes the values that are specific to one loop from `reason`, so that equal causes share a table row."""
    reason = re.sub(r" at line \d+( of `[^`]*`)?|(?<=verification cost): .*", "", reason)
    reason = re.sub(r"\d+ (control-flow nodes);.*", r"too many \1", reason)
    return re.sub(r"a call of [\w`]+", "a call of a function", reason)


class RealCodeBenchmark:
    """One row per program, and one row PROGRAM/LINE per loop with the reason why it was not rewritten."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        loop_rows: list[Row] = []

        def measure_task(program: Path, options: argparse.Namespace) -> Row:
            with tempfile.TemporaryDirectory() as directory:
                report = Path(directory, "report.json")
                semantic_options = ["--property", "unreach-call", "--data-model", read_data_model(program)]
                measurement = measure_command(
                    [options.unloop, *semantic_options, "--report", report, program], CPU_TIMEOUT_SECONDS
                )
                for loop in json.loads(report.read_text())["programs"][0]["loops"] if measurement.status == 0 else []:
                    reason = generalize_reason(loop["left_because"] or REWRITTEN)
                    loop_rows.append(Row(f"{program.name}/{loop['line']}", "loop", reason, 0))
            return Row(
                program.name, "program", measurement.get_answer({0: "done"}), measurement.seconds, measurement.peak_mib
            )

        return sorted(
            measure_in_parallel(measure_task, sorted(options.corpus.glob("frontend/*/*.[ci]")), options) + loop_rows
        )


BENCHMARKS: dict[str, Benchmark] = {"real-code": RealCodeBenchmark()}


def format_tables(results: Results) -> dict[str, str]:
    rows = results.get("real-code", [])
    counts = Counter(row.answer for row in rows if row.expected == "loop")
    loop_count, rewritten_count = counts.total(), counts.pop(REWRITTEN, 0)
    frequent_reasons = counts.most_common(MAX_LISTED_REASONS)
    completed_count = sum(row.answer == "done" for row in rows)
    lines: list[list[object]] = [
        ["**Rewritten**", rewritten_count],
        *([f"Not rewritten: {reason}", count] for reason, count in frequent_reasons),
    ]
    lines.append(
        ["Not rewritten: other reasons", loop_count - rewritten_count - sum(count for _, count in frequent_reasons)]
    )
    lines.append(
        [f"**All, in {completed_count} of {sum(row.expected == 'program' for row in rows)} programs**", loop_count]
    )
    return {"real-code": format_table(["Outcome", "Loops"], lines) if rows else ""}
