"""Counts the functions of real-world code that lowering does not support, by cause."""

import argparse
import csv
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .document import format_table
from .real_code import read_data_model
from .results import Benchmark, Results, Row, measure_command, measure_in_parallel

CPU_TIMEOUT_SECONDS = 60
SUPPORTED = "supported"
FUNCTION_PATTERN = re.compile(r"^function ([^(]+)\(.*\n((?:  .*\n)*)", re.MULTILINE)
CAUSE_PATTERN = re.compile(r'opaque "a function that is not modelled because of (.*)" reads')


class SourceFile(NamedTuple):
    # Functions of one name in one group count once, since a header defines them in several files.
    group: str
    path: Path
    flags: list[str]


def list_frontend_files(options: argparse.Namespace) -> list[SourceFile]:
    programs = sorted(options.corpus.glob("frontend/*/*.[ci]"))
    return [SourceFile(program.name, program, ["--data-model", read_data_model(program)]) for program in programs]


def list_library_files(options: argparse.Namespace) -> list[SourceFile]:
    """Returns the library files that the harnesses link, and the harnesses that include their library."""
    suite = options.corpus / "libraries"
    files: dict[str, SourceFile] = {}

    def resolve_path(argument: str) -> str:
        prefix, path = ("-I", argument[2:]) if argument.startswith("-I") else ("", argument)
        if path.startswith("-"):
            return argument
        return prefix + str(options.libraries / path[1:] if path.startswith("@") else suite / path)

    with open(suite / "tasks.tsv") as table:
        for task in csv.DictReader(table, delimiter="\t"):
            library, names = task["name"].partition("/")[0], task["files"].split()
            flags = ["--for", "cbmc", *map(resolve_path, task["flags"].split())]
            for name in [name for name in names if name.startswith("@")] or names:
                files.setdefault(name, SourceFile(library, Path(resolve_path(name)), flags))
    return list(files.values())


def list_sibling_files(options: argparse.Namespace) -> list[SourceFile]:
    """Returns all C files in the libraries' directories that contain a file of `list_library_files`."""
    files = [file for file in list_library_files(options) if file.path.is_relative_to(options.libraries)]
    return list(
        {path: file._replace(path=path) for file in files for path in sorted(file.path.parent.glob("*.c"))}.values()
    )


class UnsupportedBenchmark(NamedTuple):
    """One row per file, and one row GROUP/FUNCTION per function with the cause that makes it unsupported."""

    list_files: Callable[[argparse.Namespace], list[SourceFile]]

    def collect_rows(self, options: argparse.Namespace) -> list[Row]:
        causes: dict[str, str] = {}

        def measure_task(file: SourceFile, options: argparse.Namespace) -> Row:
            measurement = measure_command([options.unloop, "--dump-ir", *file.flags, file.path], CPU_TIMEOUT_SECONDS)
            for name, body in FUNCTION_PATTERN.findall(measurement.output):
                if cause := CAUSE_PATTERN.search(body):
                    causes[f"{file.group}/{name}"] = cause[1]
                causes.setdefault(f"{file.group}/{name}", SUPPORTED)
            return Row(
                f"{file.group}/{file.path.name}", "file", measurement.get_answer({0: "read"}), measurement.seconds
            )

        file_rows = measure_in_parallel(measure_task, self.list_files(options), options)
        return sorted(file_rows + [Row(task, "function", cause, 0) for task, cause in causes.items()])


LIBRARY_BENCHMARKS: dict[str, Benchmark] = {
    "unsupported-libraries": UnsupportedBenchmark(list_library_files),
    "unsupported-library-directories": UnsupportedBenchmark(list_sibling_files),
}
BENCHMARKS: dict[str, Benchmark] = {
    "unsupported-frontend": UnsupportedBenchmark(list_frontend_files),
    **LIBRARY_BENCHMARKS,
}


def format_tables(results: Results) -> dict[str, str]:
    lines: list[list[object]] = []
    for name in filter(results.get, BENCHMARKS):
        files = [row.answer for row in results[name] if row.expected == "file"]
        causes = Counter(row.answer for row in results[name] if row.expected == "function")
        function_count = causes.total()
        del causes[SUPPORTED]
        lines.append(
            [
                name.removeprefix("unsupported-"),
                f"{files.count('read')} of {len(files)}",
                function_count,
                f"{causes.total()} ({causes.total() / max(function_count, 1):.2%})",
                "".join(f"{cause} ({count})" for cause, count in causes.most_common(1)),
            ]
        )
    header = ["Code", "Files read", "Functions", "Unsupported", "Most frequent cause"]
    return {"unsupported": format_table(header, lines) if lines else ""}
