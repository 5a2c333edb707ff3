"""Checks the certificates of `unloop check` with cvc5 and the z3 program, and formats their table.

The answer of a row is `unproved`, `missing` (proved without a certificate), `evaluated` (no obligation needs a solver),
or the results of cvc5 and z3, separated by a slash.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .document import format_table, select_columns
from .loops import LINEAR_PATTERNS, NLA_PATTERNS, Task, find_tasks, read_tasks
from .results import Benchmark, Results, Row, measure_command, measure_in_parallel

EVALUATED_SUFFIX = "(evaluated by unloop)"


def run_solver(command: list[object], obligation_count: int, timeout_seconds: float) -> str:
    measurement = measure_command(command, timeout_seconds)
    answers = measurement.output.splitlines()
    if "sat" in answers:
        return "sat"
    if answers == ["unsat"] * obligation_count and not measurement.timed_out:
        return "accepted"
    if measurement.timed_out or measurement.status < 0:
        return "timeout"
    return "unknown" if "unknown" in answers else "error"


def check_certificate(certificate: Path, options: argparse.Namespace) -> str:
    if not certificate.exists():
        return "missing"
    lines = certificate.read_text().splitlines()
    obligation_count = lines.count("(check-sat)")
    if obligation_count == sum(line.endswith(EVALUATED_SUFFIX) for line in lines):
        return "evaluated"
    commands = ([options.cvc5, "--incremental", certificate], [options.z3, certificate])
    return "/".join(run_solver(command, obligation_count, options.solver_limit) for command in commands)


@dataclass(frozen=True)
class CertificateBenchmark:
    """One row per safe task. Its seconds are those of `unloop check`. Certificates stay in RESULTS/certificates."""

    list_tasks: Callable[[Path], list[Task]]
    check_options: tuple[str, ...] = ("--property", "unreach-call")

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        tasks = [task for task in self.list_tasks(options.corpus) if task.expected != "false"]
        return measure_in_parallel(self.measure_task, tasks, options)

    def measure_task(self, task: Task, options: argparse.Namespace) -> Row:
        certificate = options.results / "certificates" / f"{task.name}.smt2"
        certificate.parent.mkdir(parents=True, exist_ok=True)
        certificate.unlink(missing_ok=True)
        arguments = ["--certificate", certificate, *self.check_options, *task.options, task.program]
        measurement = measure_command([options.unloop, "check", *arguments], options.limit)
        answer = check_certificate(certificate, options) if measurement.status == 0 else "unproved"
        return Row(task.name, task.expected, answer, measurement.seconds, measurement.peak_mib)


def list_models(corpus: Path) -> list[Task]:
    return [Task(f"alice/{model.stem}", "?", model, ()) for model in sorted(corpus.glob("alice/*.fst"))]


BENCHMARKS: dict[str, Benchmark] = {
    "certificates": CertificateBenchmark(lambda corpus: find_tasks(corpus, LINEAR_PATTERNS)),
    "certificates-nla": CertificateBenchmark(lambda corpus: find_tasks(corpus, NLA_PATTERNS)),
    "certificates-threads": CertificateBenchmark(lambda corpus: read_tasks([corpus / "threads"])),
    "certificates-models": CertificateBenchmark(list_models, ()),
}
HEADINGS = dict(zip(BENCHMARKS, ("Linear", "nla-digbench", "Threads", "Models"), strict=True))


def count_results(rows: list[Row]) -> list[int]:
    answers = [row.answer for row in rows if row.answer != "unproved"]
    solver_results = [answer.split("/") for answer in answers if answer != "evaluated"]
    return [
        len(answers),
        answers.count("evaluated"),
        sum(results[0] == "accepted" for results in solver_results),
        sum(results[-1] == "accepted" for results in solver_results),
        sum("accepted" not in results for results in solver_results),
        sum("sat" in results for results in solver_results),
    ]


def format_tables(results: Results) -> dict[str, str]:
    headings = [
        "Tasks",
        "Proved",
        "Empty or only evaluated",
        "cvc5 accepts",
        "z3 accepts",
        "Neither accepts",
        "Any `sat`",
    ]
    lines = [[heading, *count_results(rows)] for heading, rows in select_columns(results, HEADINGS).items()]
    return {"certificates": format_table(headings, lines)}
