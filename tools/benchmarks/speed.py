"""Measures the CPU time of each interface on generated programs, and its scaling with the input size."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from .document import format_table
from .results import Benchmark, Results, Row, measure_command

CPU_TIMEOUT_SECONDS = 30
# A measurement below this CPU time is repeated, and the median is reported.
REPEAT_THRESHOLD_SECONDS = 0.3
REPEAT_COUNT = 7
SMALL_SIZE, LARGE_SIZE = 30, 300
FILE_COUNT, COUNTER_COUNT = 30, 8
PROPERTY_OPTIONS = ("--property", "unreach-call")
DECLARATIONS = "int __VERIFIER_nondet_int(void);\nvoid reach_error(void);\n"


def generate_checked_loop(index: int) -> str:
    step = 2 + index % 7
    return f"""{{
  int n = __VERIFIER_nondet_int(), sum = {index};
  if (n < 0 || n > 1000) return 0;
  for (int i = 0; i < n; i++) sum += {step};
  if (sum != {index} + {step} * n) reach_error();
}}"""


def generate_loop_program(count: int) -> str:
    return f"{DECLARATIONS}int main(void) {{ {' '.join(map(generate_checked_loop, range(count)))} return 0; }}\n"


def generate_function_program(count: int) -> str:
    functions = "".join(
        f"int f{index}(void) {{ {generate_checked_loop(index)} return 0; }}\n" for index in range(count)
    )
    calls = "".join(f"  f{index}();\n" for index in range(count))
    return f"{DECLARATIONS}{functions}int main(void) {{\n{calls}  return 0;\n}}\n"


def generate_thread_program(counter_count: int) -> str:
    def repeat_per_counter(text: str) -> str:
        return "".join(text.replace("#", str(index)) + "\n" for index in range(counter_count))

    step = "pthread_mutex_lock(&lock); if (c# < 9) c#++; if (c# > 9) reach_error(); pthread_mutex_unlock(&lock);"
    return f"""#include <pthread.h>
{DECLARATIONS}pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
{repeat_per_counter("int c#;")}void *work(void *unused) {{
{repeat_per_counter(step)}return 0;
}}
int main(void) {{ pthread_t thread; while (1) pthread_create(&thread, 0, work, 0); }}
"""


LOOP_FREE_PROGRAM = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { return puts("no loops") < 0; }\n'


def measure_median(task: str, size: str, command: Sequence[object], stdin: Path | None = None) -> Row:
    measurements = [measure_command(command, CPU_TIMEOUT_SECONDS, stdin)]
    if measurements[0].seconds < REPEAT_THRESHOLD_SECONDS:
        measurements += [measure_command(command, CPU_TIMEOUT_SECONDS, stdin) for _ in range(REPEAT_COUNT - 1)]
    seconds = statistics.median(measurement.seconds for measurement in measurements)
    return Row(task, size, measurements[0].get_answer({0: "done"}), seconds, measurements[0].peak_mib)


class ScalingBenchmark:
    """One row per command and input size."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        with tempfile.TemporaryDirectory() as temporary_directory:

            def write_file(name: str, text: str) -> Path:
                path = Path(temporary_directory, name)
                path.parent.mkdir(exist_ok=True)
                path.write_text(text)
                return path

            def measure_generated(generate_program: Callable[[int], str], count: int, task: str, *command: str) -> Row:
                return measure_median(
                    task,
                    str(count),
                    [options.unloop, *command, *PROPERTY_OPTIONS, write_file("in.c", generate_program(count))],
                )

            loop_free_file = write_file("plain.c", LOOP_FREE_PROGRAM)
            rows = [
                measure_median("no-loops", "gcc", ["gcc", "-E", loop_free_file]),
                measure_median("no-loops", "unloop", [options.unloop, loop_free_file]),
            ]
            for count in (1, SMALL_SIZE, LARGE_SIZE):
                rows += [
                    measure_generated(generate_function_program, count, "file"),
                    measure_generated(generate_function_program, count, "check", "check"),
                ]
            for count in (SMALL_SIZE, LARGE_SIZE):
                rows += [
                    measure_generated(generate_loop_program, count, "file-loops"),
                    measure_generated(generate_loop_program, count, "check-loops", "check"),
                ]
            for count in (1, LARGE_SIZE):
                program = write_file("in.c", generate_function_program(count))
                rows.append(measure_median("stdin", str(count), [options.unloop, *PROPERTY_OPTIONS, "-"], program))
                rows.append(measure_generated(generate_function_program, count, "verify", "verify"))
            for count in (1, FILE_COUNT):
                programs = [write_file(f"batch/{index}.c", generate_function_program(1)) for index in range(count)]
                batch = [
                    options.unloop,
                    *PROPERTY_OPTIONS,
                    "-o",
                    Path(temporary_directory, "rewritten"),
                    programs[0].parent,
                ]
                rows.append(measure_median("batch", str(count), batch))
            for count in (1, COUNTER_COUNT):
                rows.append(
                    measure_median(
                        "reflect",
                        str(count),
                        [options.unloop, "reflect", write_file("in.c", generate_thread_program(count))],
                    )
                )
            return rows


class LargestProgramBenchmark:
    """Rewrites the largest real-world program of the corpus."""

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        program = max(options.corpus.glob("frontend/*/*.[ci]"), key=lambda path: path.stat().st_size)
        return [measure_median(program.name, f"{program.stat().st_size / 1e6:.1f} MB", [options.unloop, program])]


STANDALONE_BENCHMARKS: dict[str, Benchmark] = {"speed": ScalingBenchmark()}
BENCHMARKS: dict[str, Benchmark] = {**STANDALONE_BENCHMARKS, "speed-largest": LargestProgramBenchmark()}


def format_resource_usage(row: Row) -> str:
    return f"{1000 * row.seconds:,.0f} ms, {row.peak_mib:.0f} MiB" + (
        "" if row.answer == "done" else f" ({row.answer})"
    )


def format_interface_table(rows: dict[tuple[str, str], Row]) -> str:
    functions = (LARGE_SIZE, "functions with a loop each")
    interfaces = {
        "file": ("A file", *functions),
        "stdin": ("Standard input", *functions),
        "batch": ("A batch", FILE_COUNT, "files"),
        "check": ("`check`", *functions),
        "verify": ("`verify`", *functions),
        "reflect": ("`reflect`", COUNTER_COUNT, "shared counters"),
    }
    lines = [
        [
            heading,
            f"{count} {unit}",
            format_resource_usage(rows[task, "1"]),
            format_resource_usage(rows[task, str(count)]),
        ]
        for task, (heading, count, unit) in interfaces.items()
    ]
    return format_table(["Interface", "Large input", "Size 1", "Large"], lines)


def format_target_table(rows: dict[tuple[str, str], Row], largest_program_rows: list[Row]) -> str:
    overhead = rows["no-loops", "unloop"].seconds - rows["no-loops", "gcc"].seconds
    lines = [["A file without loops, beyond `gcc -E`", "20 ms", f"{1000 * overhead:.0f} ms"]]
    lines += [
        [f"`{row.task}`, {row.expected}", "3 s, 500 MB", format_resource_usage(row)] for row in largest_program_rows
    ]
    scaling_headings = {
        "file-loops": "Rewriting {} loops",
        "file": "Rewriting {} functions",
        "check-loops": "`check` on {} loops",
        "check": "`check` on {} functions",
    }
    for task, heading in scaling_headings.items():
        small_row, large_row = rows[task, str(SMALL_SIZE)], rows[task, str(LARGE_SIZE)]
        scaling_factor = (
            f"{large_row.seconds / small_row.seconds:.1f} times" if large_row.answer == "done" else large_row.answer
        )
        lines.append([f"{heading.format(LARGE_SIZE)}, against {SMALL_SIZE}", "12 times", scaling_factor])
    return format_table(["Target", "Limit", "Measured"], lines)


def format_tables(results: Results) -> dict[str, str]:
    rows = {(row.task, row.expected): row for row in results.get("speed", [])}
    if not rows:
        return {}
    return {
        "interfaces": format_interface_table(rows),
        "speed-targets": format_target_table(rows, results.get("speed-largest", [])),
    }
