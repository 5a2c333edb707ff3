"""Differential test: compares the behaviour of Csmith programs before and after execution-preserving rewrites."""

import argparse
import json
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from .document import format_table
from .results import Benchmark, Results, Row, measure_command, measure_in_parallel

RUNTIME_OPTIONS = ("-I", Path(__file__).resolve().parent)
# Cumulative percentages per statement kind. Loops get 38%, against Csmith's default of 15%.
CUMULATIVE_PERCENTAGES = {"ifelse": 10, "for": 48, "return": 49, "continue": 52, "break": 55, "goto": 58, "assign": 100}
PROBABILITIES = ",".join(
    f"statement_{kind}_prob={percentage}"
    for kind, percentage in {**CUMULATIVE_PERCENTAGES, "block": 0, "arrayop": 0}.items()
)
# Without safe math, arithmetic may have undefined behaviour. The rewritten program must then have the same kind.
SIZE_OPTIONS = "--concise --no-argc --no-volatiles --no-unions --no-bitfields --no-safe-math --max-block-size 2"
SCALAR_OPTIONS = "--no-pointers --no-arrays --no-structs"
OPTION_VARIANTS = (
    f"{SCALAR_OPTIONS} --max-funcs 1 --max-block-depth 1 --max-expr-complexity 2",
    f"{SCALAR_OPTIONS} --max-funcs 1 --max-block-depth 2 --max-expr-complexity 1",
    f"{SCALAR_OPTIONS} --max-funcs 2 --max-block-depth 2 --max-expr-complexity 2 --no-divs --no-muls",
    "--max-pointer-depth 1 --max-array-dim 1 --max-funcs 1 --max-block-depth 2 --max-expr-complexity 1",
)
GCC_COMMAND = ("gcc", "-O0", "-w", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", *RUNTIME_OPTIONS)
SANITIZER_PATTERNS = {"overflow": "overflow|cannot be represented", "division": "division by zero", "shift": "shift"}


def generate_program(seed: int, directory: Path) -> str:
    (directory / "probabilities").write_text(f"[statement_prob,{PROBABILITIES}]\n")
    csmith_options = f"{SIZE_OPTIONS} {OPTION_VARIANTS[seed % len(OPTION_VARIANTS)]}".split()
    command = ["csmith", "--seed", str(seed), "--probability-configuration", "probabilities", *csmith_options]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout


def run_program(program: Path) -> str:
    """Compile and run `program`. Return its checksum, its first kind of undefined behaviour, or "nonterminating"."""
    executable = program.with_suffix("")
    if subprocess.run([*GCC_COMMAND, program, "-o", executable], capture_output=True, check=False).returncode:
        return f"{program.name} does not compile"
    environment = {"ASAN_OPTIONS": "detect_leaks=0:symbolize=0"}
    process = subprocess.run([executable], env=environment, capture_output=True, text=True, check=False)
    if process.returncode == 0:
        return process.stdout.strip()
    if process.returncode == -signal.SIGVTALRM:
        return "nonterminating"
    return "undefined " + next(
        (kind for kind, pattern in SANITIZER_PATTERNS.items() if re.search(pattern, process.stderr)), "access"
    )


@dataclass(frozen=True)
class CsmithBenchmark:
    """One row SEED per program with a loop, with the behaviour of the original and the rewritten program if their
    texts differ, and one row SEED/N per loop, with the last pass that rewrote it."""

    program_count: int

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        loop_rows: list[Row] = []

        def measure_task(task: tuple[int, str], options: argparse.Namespace) -> Row:
            seed, text = task
            with tempfile.TemporaryDirectory() as directory:
                original, rewritten, report = (Path(directory, name) for name in ("in.c", "out.c", "report.json"))
                original.write_text(text)
                arguments = ["--property", "termination", "--no-audit", *RUNTIME_OPTIONS]
                arguments += ["--report", report, "-o", rewritten]
                measurement = measure_command([options.unloop, *arguments, original], options.limit)
                if measurement.status:
                    return Row(str(seed), "unchanged", measurement.get_answer({}), measurement.seconds)
                for loop_index, loop in enumerate(json.loads(report.read_text())["programs"][0]["loops"]):
                    passes = ["left", *(step["rung"] for step in loop["steps"])]
                    loop_rows.append(Row(f"{seed}/{loop_index}", "loop", passes[-1], 0))
                if rewritten.read_text() == text:
                    return Row(str(seed), "unchanged", "unchanged", measurement.seconds)
                return Row(str(seed), run_program(original), run_program(rewritten), measurement.seconds)

        with tempfile.TemporaryDirectory() as directory:
            programs = ((seed, generate_program(seed, Path(directory))) for seed in count(1))
            programs_with_loops = list(
                islice((program for program in programs if "for (" in program[1]), self.program_count)
            )
        return measure_in_parallel(measure_task, programs_with_loops, options) + sorted(loop_rows)


BENCHMARKS: dict[str, Benchmark] = {"csmith": CsmithBenchmark(1000)}


def format_tables(results: Results) -> dict[str, str]:
    loop_rows = [row for row in results.get("csmith", []) if row.expected == "loop"]
    programs = [row for row in results.get("csmith", []) if row.expected != "loop"]
    changed_rows = [row for row in programs if row.expected != "unchanged"]
    matching_answers = [row.answer for row in changed_rows if row.answer == row.expected]
    counts = {
        "Programs": len(programs),
        "Loops": len(loop_rows),
        "Loops rewritten": sum(row.answer != "left" for row in loop_rows),
        "Programs changed": len(changed_rows),
        "Same checksum": sum(answer.startswith("checksum") for answer in matching_answers),
        "Same undefined behaviour": sum(answer.startswith("undefined") for answer in matching_answers),
        "Both nonterminating": matching_answers.count("nonterminating"),
        "Different": len(changed_rows) - len(matching_answers),
        "Errors and timeouts": sum(row.answer in ("error", "timeout") for row in programs),
    }
    return {"csmith": format_table(list(counts), [list(counts.values())]) if programs else ""}
