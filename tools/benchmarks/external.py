"""Benchmarks delegated to another tool or test of this repository: PPL, random programs and witnesses."""

import argparse
import re
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .document import format_table, select_columns
from .loops import LINEAR_PATTERNS, MULTIPHASE_PATTERNS, find_task_directories, find_tasks
from .results import Benchmark, Results, Row

ROOT = Path(__file__).resolve().parents[2]
RANDOM_PROGRAM_COUNT = 2000


def collect_output_matches(command: Sequence[object], pattern: str) -> list[tuple[str, ...]]:
    """Run `command` and return the groups of each match of `pattern` in its standard output.

    The exit status is ignored, since the tables report failures.
    """
    arguments = [str(word) for word in command]
    output = subprocess.run(arguments, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False).stdout
    matches = [match.groups() for match in re.finditer(pattern, output, re.MULTILINE)]
    return matches or sys.exit(f"error: no output line of `{' '.join(arguments[:3])}` matches {pattern}")


@dataclass(frozen=True)
class PplBenchmark:
    """One row per trace with the ratio of PPL's time to unloop's, and one row with the count of failed traces."""

    is_recorded: bool

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        command: list[object] = [ROOT / "tools/ppl/compare"]
        if self.is_recorded:
            corpus = options.corpus.resolve()
            tasks = find_tasks(corpus, MULTIPHASE_PATTERNS) + find_tasks(corpus, LINEAR_PATTERNS)[::5]
            command += ["-I", corpus / "multiphase", *(task.program for task in tasks[:: options.every])]
        pattern = r"^ *\d+ +[\d.]+ +[\d.]+ +([\d.]+)  (.*)|^\d+ traces with equal results, (\d+) failed"
        return [
            Row(name, "ratio", ratio, 0) if ratio else Row("all", "failed", failure_count, 0)
            for ratio, name, failure_count in collect_output_matches(command, pattern)
        ]


class RandomProgramBenchmark:
    """One row per pipeline and counter: programs, decided, wrong and errors."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        program_count = str(RANDOM_PROGRAM_COUNT // options.every)
        command = ["env", f"UNLOOP_BINARY={options.unloop}", f"UNLOOP_RANDOM_PROGRAMS={program_count}"]
        command += ["cargo", "test", "--test", "integration", "verdicts::", "--", "--nocapture"]
        return [
            Row(pipeline, counter_name, count, 0)
            for pipeline, *counts in collect_output_matches(
                command, r"^(unloop.*): (\d+) decided .*, (\d+) wrong, (\d+) errors"
            )
            for counter_name, count in zip(("Programs", "Decided", "Wrong", "Errors"), (program_count, *counts))
        ]


class WitnessBenchmark:
    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        directories = find_task_directories(options.corpus.resolve() / "svcomp", LINEAR_PATTERNS)
        tasks = [task for directory in directories for task in sorted(directory.rglob("*.yml"))][:: options.every]
        command = [ROOT / "tools/check-witnesses", "--unloop", options.unloop, "--property", "unreach-call", *tasks]
        return [
            Row(Path(task).stem, "witness", outcome, 0)
            for task, outcome in collect_output_matches(command, r"^(.*)\t(\w+)$")
        ]


STANDALONE_BENCHMARKS: dict[str, Benchmark] = {
    "ppl-dense": PplBenchmark(is_recorded=False),
    "random-programs": RandomProgramBenchmark(),
}
BENCHMARKS: dict[str, Benchmark] = {
    **STANDALONE_BENCHMARKS,
    "ppl-recorded": PplBenchmark(is_recorded=True),
    "witnesses": WitnessBenchmark(),
}


def format_ppl_table(results: Results) -> str:
    headings = {
        "ppl-recorded": "Recorded from analyses of the splitter programs and every fifth linear program",
        "ppl-dense": "Dense and random, of 4 to 12 dimensions, with invertible assignments",
    }
    lines = []
    for heading, rows in select_columns(results, headings).items():
        ratios = [float(row.answer) for row in rows if row.expected == "ratio"]
        ratio_statistics = [f"{statistics.median(ratios):.1f}", f"{min(ratios):.1f}"] if ratios else ["", ""]
        lines.append([heading, len(ratios), rows[-1].answer, *ratio_statistics])
    return format_table(["Traces", "Equal", "Failed or unfinished", "Speedup over PPL: median", "minimum"], lines)


def format_pipeline_table(rows: list[Row]) -> str:
    pipelines, columns = dict.fromkeys(row.task for row in rows), dict.fromkeys(row.expected for row in rows)
    lines = [[pipeline, *(row.answer for row in rows if row.task == pipeline)] for pipeline in pipelines]
    return format_table(["Pipeline", *columns], lines)


def format_tables(results: Results) -> dict[str, str]:
    outcomes = Counter(row.answer for row in results.get("witnesses", []))
    return {
        "ppl": format_ppl_table(results),
        "random-programs": format_pipeline_table(results.get("random-programs", [])),
        "witnesses": format_table(["Outcome", "Tasks"], outcomes.most_common()),
    }
