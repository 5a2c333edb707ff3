"""Benchmarks on C programs with loops."""

# mypy: disable-error-code="import-not-found, import-untyped"

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from .results import (
    POLYHEDRA_OPTIONS,
    VERDICTS_BY_STATUS,
    Benchmark,
    Row,
    measure_command,
    measure_in_parallel,
    parse_rows,
)

LINEAR_PATTERNS = ("loop*", "verifythis")
NLA_PATTERNS = ("nla-digbench",)
SCALING_PATTERNS = ("nla-digbench-scaling",)
ALL_PATTERNS = (*LINEAR_PATTERNS, *NLA_PATTERNS, *SCALING_PATTERNS)
MULTIPHASE_PATTERNS = ("multiphase",)


@dataclass(frozen=True)
class Task:
    name: str
    expected: str
    program: Path
    options: tuple[str, ...]


@dataclass(frozen=True)
class ScorerBenchmark:
    """A benchmark that the external scorer (--scorer) executes."""

    pipeline: str
    directories: tuple[str, ...]
    property: str = "unreach-call"
    sampling_interval: int = 1
    default_mode: bool = False
    base_directory: str = "svcomp"

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        command = [
            options.scorer,
            self.pipeline,
            *find_task_directories(options.corpus / self.base_directory, self.directories),
        ]
        command += [
            "--property",
            self.property,
            "--every",
            self.sampling_interval * options.every,
            "--unloop",
            options.unloop,
        ]
        command += ["--limit", options.limit, "--jobs", options.jobs]
        command += ["--default-mode"] if self.default_mode else []
        process = subprocess.run(
            [str(argument) for argument in command], stdout=subprocess.PIPE, text=True, check=False
        )
        # Exit status 1 indicates a wrong verdict, which the tables report.
        if process.returncode not in (0, 1) or not process.stdout:
            sys.exit(
                f"error: {options.scorer} exited with status {process.returncode}; expected 0 or 1 and result rows"
            )
        return parse_rows(process.stdout, "the scorer's output")


@dataclass(frozen=True)
class DirectBenchmark:
    """Runs unloop without CBMC: a rewrite with the options `rewrite`, a check with the options `check`, or both."""

    directories: tuple[str, ...]
    rewrite: tuple[str, ...] | None = None
    check: tuple[str, ...] | None = None

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, find_tasks(options.corpus, self.directories), options)

    def measure_task(self, task: Task, options: argparse.Namespace) -> Row:
        with tempfile.TemporaryDirectory() as temporary_directory:
            output = str(Path(temporary_directory, task.program.name))
            steps: list[tuple[list[str], dict[int, str]]] = []
            if self.rewrite is not None:
                steps.append(([*self.rewrite, str(task.program), "-o", output], {0: "rewritten"}))
            if self.check is not None:
                checked_program = output if steps else str(task.program)
                steps.append((["check", *self.check, checked_program], VERDICTS_BY_STATUS))
            answer, seconds, peak_mib = "", 0.0, 0.0
            for arguments, answers in steps:
                command = [str(options.unloop), *arguments, "--property", "unreach-call", *task.options]
                step = measure_command(command, options.limit - seconds)
                answer, seconds, peak_mib = (
                    step.get_answer(answers),
                    seconds + step.seconds,
                    max(peak_mib, step.peak_mib),
                )
                if answer != "rewritten":
                    break
            return Row(task.name, task.expected, answer, seconds, peak_mib)


class VerifyBenchmark:
    """Runs `unloop verify` on the linear tasks with its default timeout."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        return measure_in_parallel(self.measure_task, find_tasks(options.corpus, LINEAR_PATTERNS), options)

    def measure_task(self, task: Task, options: argparse.Namespace) -> Row:
        measurement = measure_command(
            [options.unloop, "verify", "--property", "unreach-call", *task.options, task.program], 120
        )
        return Row(
            task.name,
            task.expected,
            measurement.get_answer(VERDICTS_BY_STATUS),
            measurement.seconds,
            measurement.peak_mib,
        )


BENCHMARKS: dict[str, Benchmark] = {
    "linear": ScorerBenchmark("unloop", LINEAR_PATTERNS),
    "linear-default-mode": ScorerBenchmark("unloop", LINEAR_PATTERNS, default_mode=True),
    "cbmc-linear": ScorerBenchmark("plain", LINEAR_PATTERNS),
    "accelerate-linear": ScorerBenchmark("accelerate", LINEAR_PATTERNS),
    "nla": ScorerBenchmark("unloop", NLA_PATTERNS),
    "cbmc-nla": ScorerBenchmark("plain", NLA_PATTERNS),
    "nla-scaling": ScorerBenchmark("unloop", SCALING_PATTERNS, sampling_interval=3),
    "cbmc-nla-scaling": ScorerBenchmark("plain", SCALING_PATTERNS, sampling_interval=3),
    "overflow": ScorerBenchmark("unloop", ALL_PATTERNS, "no-overflow", default_mode=True),
    "cbmc-overflow": ScorerBenchmark("plain", ALL_PATTERNS, "no-overflow"),
    "check": ScorerBenchmark("check", LINEAR_PATTERNS),
    "check-overflow": ScorerBenchmark("check", ("loop-zilu", "loop-invariants"), "no-overflow"),
    "multiphase-polyhedra": DirectBenchmark(MULTIPHASE_PATTERNS, check=POLYHEDRA_OPTIONS),
    "multiphase-split": DirectBenchmark(MULTIPHASE_PATTERNS, ("--passes", "split"), POLYHEDRA_OPTIONS),
    "multiphase-check": DirectBenchmark(MULTIPHASE_PATTERNS, check=()),
    "polyhedra": DirectBenchmark(LINEAR_PATTERNS, check=POLYHEDRA_OPTIONS),
    "polyhedra-accelerate": DirectBenchmark(LINEAR_PATTERNS, ("--passes", "accelerate"), POLYHEDRA_OPTIONS),
    "polyhedra-close-accelerate": DirectBenchmark(LINEAR_PATTERNS, ("--passes", "close,accelerate"), POLYHEDRA_OPTIONS),
    "verify": VerifyBenchmark(),
    "cost": DirectBenchmark(ALL_PATTERNS, rewrite=()),
}


def find_task_directories(base_directory: Path, patterns: Iterable[str]) -> list[Path]:
    directories = [directory for pattern in patterns for directory in sorted(base_directory.glob(pattern))]
    if not directories:
        sys.exit(f"error: no entry of {base_directory} matches {', '.join(patterns)}")
    return directories


def find_tasks(corpus: Path, patterns: tuple[str, ...]) -> list[Task]:
    if patterns == MULTIPHASE_PATTERNS:
        base_directory = corpus / "multiphase"
        return [
            Task(f"{source.parent.name}/{source.stem}", "?", source, ("-I", str(base_directory)))
            for source in sorted(base_directory.glob("*/*.c"))
        ]
    return read_tasks(find_task_directories(corpus / "svcomp", patterns))


def read_tasks(directories: Iterable[Path]) -> list[Task]:
    tasks = []
    for file in (file for directory in directories for file in sorted(directory.rglob("*.yml"))):
        definition = yaml.safe_load(file.read_text())
        inputs = definition["input_files"]
        program = file.parent / (inputs if isinstance(inputs, str) else inputs[0])
        data_model_options = ("--data-model", definition.get("options", {}).get("data_model", "ILP32"))
        for entry in definition.get("properties") or []:
            if Path(entry["property_file"]).stem == "unreach-call" and "expected_verdict" in entry:
                expected = str(entry["expected_verdict"]).lower()
                tasks.append(Task(f"{file.parent.name}/{file.stem}", expected, program, data_model_options))
    return tasks
