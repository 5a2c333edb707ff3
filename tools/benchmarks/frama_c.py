"""Runs `unloop annotate --to acsl` on the linear tasks, and then the Frama-C command of its summary."""

import argparse
import math
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from .document import format_table
from .loops import LINEAR_PATTERNS, Task, find_tasks
from .results import Benchmark, Results, Row, measure_command, measure_in_parallel

PROVER_TIMEOUT_SECONDS = 5


class WpBenchmark:
    """The answer is true if WP proves all goals. WP cannot refute, so that answer is wrong for an unsafe task."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, find_tasks(options.corpus, LINEAR_PATTERNS), options)

    def measure_task(self, task: Task, options: argparse.Namespace) -> Row:
        with tempfile.TemporaryDirectory() as temporary_directory:
            # The error function may be in a header, which needs a contract too.
            for source in (task.program, *task.program.parent.glob("*.h")):
                shutil.copyfile(source, Path(temporary_directory, source.name))
            annotate = [options.unloop, "annotate", "--to", "acsl", "--in-place", "--property", "unreach-call"]
            annotate += [*task.options, "--timeout", options.limit, Path(temporary_directory, task.program.name)]
            annotation = measure_command(["sh", "-c", '"$@" 2>&1', "sh", *annotate], 2 * options.limit)
            command = re.search(r"^  (frama-c .*)", annotation.output, re.MULTILINE)
            if annotation.status != 0 or not command:
                return Row(task.name, task.expected, annotation.get_answer({0: "unknown"}), annotation.seconds)
            words = shlex.split(command[1])
            words[1:1] = ["-wp-par", "1", "-wp-timeout", str(min(PROVER_TIMEOUT_SECONDS, math.ceil(options.limit)))]
            proof = measure_command(words, 2 * options.limit)
            answer = proof.get_answer({0: "true", 1: "unknown" if "Proved goals:" in proof.output else "rejected"})
            return Row(task.name, task.expected, answer, annotation.seconds + proof.seconds)


BENCHMARKS: dict[str, Benchmark] = {"frama-c": WpBenchmark()}


def format_tables(results: Results) -> dict[str, str]:
    lines = []
    for heading, expected in (("Safe", "true"), ("Unsafe", "false")):
        if answers := [row.answer for row in results.get("frama-c", []) if row.expected == expected]:
            lines.append([heading, len(answers), *map(answers.count, ("true", "rejected", "error"))])
    return {
        "frama-c": format_table(["Linear tasks", "Count", "All goals proved", "Rejected by Frama-C", "Errors"], lines)
    }
