"""Measures the resource usage of commands, and represents benchmark results as rows."""

import argparse
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

MAX_MEMORY_BYTES = 6 << 30
POLYHEDRA_OPTIONS = ("--plain", "--domain", "polyhedra")
VERDICTS_BY_STATUS = {0: "true", 10: "false", 20: "unknown"}

Task = TypeVar("Task")


class Row(NamedTuple):
    task: str
    expected: str
    answer: str
    seconds: float
    peak_mib: float | None = None

    @property
    def is_solved(self) -> bool:
        return self.answer in ("true", "false") and self.expected in (self.answer, "?")

    @property
    def is_wrong(self) -> bool:
        return self.answer in ("true", "false") and not self.is_solved

    @property
    def directory(self) -> str:
        return self.task.partition("/")[0]

    def format_tsv(self) -> str:
        memory = "" if self.peak_mib is None else f"\t{self.peak_mib:.1f}"
        return f"{self.task}\t{self.expected}\t{self.answer}\t{self.seconds:.3f}{memory}\n"


Results = dict[str, list[Row]]


class Benchmark(Protocol):
    def collect_rows(self, options: argparse.Namespace) -> list[Row]: ...


class Measurement(NamedTuple):
    status: int
    seconds: float
    peak_mib: float
    output: str
    timed_out: bool

    def get_answer(self, answers_by_status: dict[int, str]) -> str:
        return "timeout" if self.timed_out else answers_by_status.get(self.status, "error")


def measure_command(command: Sequence[object], cpu_timeout_seconds: float, stdin: Path | None = None) -> Measurement:
    prlimit_command = ["prlimit", f"--cpu={math.ceil(cpu_timeout_seconds)}", f"--as={MAX_MEMORY_BYTES}", "--core=0"]
    with tempfile.TemporaryFile("w+", errors="replace") as output, open(stdin or os.devnull, "rb") as input_file:
        child = subprocess.Popen(
            [*prlimit_command, *map(str, command)], stdin=input_file, stdout=output, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        seconds = usage.ru_utime + usage.ru_stime
        timed_out = seconds >= cpu_timeout_seconds or child.returncode == -signal.SIGKILL
        output.seek(0)
        return Measurement(child.returncode, seconds, usage.ru_maxrss / 1024, output.read(), timed_out)


def measure_in_parallel(
    measure_task: Callable[[Task, argparse.Namespace], Row], tasks: Sequence[Task], options: argparse.Namespace
) -> list[Row]:
    with ThreadPoolExecutor(options.jobs) as pool:
        return list(pool.map(lambda task: measure_task(task, options), tasks[:: options.every]))


def parse_rows(text: str, source_name: str) -> list[Row]:
    rows = []
    for line_number, line in enumerate(text.splitlines(), 1):
        try:
            task, expected, answer, seconds, *memory = line.split("\t")
            rows.append(Row(task, expected, answer, float(seconds), float(memory[0]) if memory else None))
        except ValueError:
            sys.exit(
                f"error: {source_name}:{line_number}: expected a task, two verdicts and seconds, separated by tabs"
            )
    return rows
