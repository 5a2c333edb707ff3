"""The tables and the plot for the benchmarks on C programs with loops."""

# mypy: disable-error-code="import-not-found, import-untyped"

import math
import statistics
from collections.abc import Callable
from pathlib import Path

from .document import format_table, select_columns
from .results import Results, Row

# Table columns: each maps a benchmark name to its heading.
LINEAR_COLUMNS = {
    "cbmc-linear": "CBMC",
    "accelerate-linear": "goto-instrument + CBMC",
    "esbmc-linear": "ESBMC",
    "linear": "unloop + CBMC",
    "linear-default-mode": "unloop + CBMC, no property",
    "check": "unloop check",
}
OVERFLOW_COLUMNS = {"cbmc-overflow": "CBMC", "overflow": "unloop + CBMC, no property", "check-overflow": "unloop check"}
SPLITTING_COLUMNS = {
    "multiphase-polyhedra": "Polyhedra",
    "multiphase-split": "Polyhedra after `split`",
    "multiphase-check": "All of `check`",
}
ACCELERATION_COLUMNS = {
    "polyhedra": "Polyhedra",
    "polyhedra-accelerate": "After `accelerate`",
    "polyhedra-close-accelerate": "After `close,accelerate`",
}
BASELINES = {
    "linear": "cbmc-linear",
    "linear-default-mode": "cbmc-linear",
    "nla": "cbmc-nla",
    "nla-scaling": "cbmc-nla-scaling",
    "overflow": "cbmc-overflow",
}


def format_directory_table(columns: Results) -> str:
    def build_line(label: str, is_selected: Callable[[Row], bool]) -> list[object]:
        selected_rows = [[row for row in rows if is_selected(row)] for rows in columns.values()]
        task_count = len({row.task for rows in selected_rows for row in rows})
        return [label, task_count, *(format_solved_count(rows, task_count) for rows in selected_rows)]

    def format_solved_count(rows: list[Row], task_count: int) -> str:
        solved_count = sum(row.is_solved for row in rows)
        return "" if not rows else str(solved_count) if len(rows) == task_count else f"{solved_count} of {len(rows)}"

    def build_directory_line(directory: str) -> list[object]:
        return build_line(f"`{directory}`", lambda row: row.directory == directory)

    if not columns:
        return ""
    lines = [
        build_directory_line(directory)
        for directory in sorted({row.directory for rows in columns.values() for row in rows})
    ]
    lines.append([f"**{cell}**" for cell in build_line("Solved", lambda row: True)])
    lines.append(build_line("of them safe", lambda row: row.expected == "true"))
    lines.append(["Wrong", "", *(sum(row.is_wrong for row in rows) for rows in columns.values())])
    lines.append(["Errors", "", *(sum(row.answer == "error" for row in rows) for rows in columns.values())])
    return format_table(["Directory", "Tasks", *columns], lines)


def format_nonlinear_table(results: Results) -> str:
    columns = {
        heading: results.get(f"{prefix}nla", []) + results.get(f"{prefix}nla-scaling", [])
        for prefix, heading in (("cbmc-", "CBMC"), ("", "unloop + CBMC"))
    }
    return format_directory_table({heading: rows for heading, rows in columns.items() if rows})


def format_regression_table(results: Results) -> str:
    lines = []
    for benchmark, baseline in BASELINES.items():
        if benchmark in results and baseline in results:
            solved_by_baseline = {row.task for row in results[baseline] if row.is_solved}
            common_rows = [row for row in results[benchmark] if row.task in solved_by_baseline]
            names = [f"`{row.task}` ({row.answer})" for row in common_rows if not row.is_solved]
            lines.append([f"`{benchmark}`", f"{len(names)} of {len(common_rows)}", ", ".join(names)])
    return format_table(["Benchmark", "Lost, of the tasks that CBMC alone solves", "Tasks"], lines, "---")


def format_program_table(columns: Results) -> str:
    if not columns:
        return ""
    answers = [{row.task: row.answer for row in rows} for rows in columns.values()]
    lines = [
        [f"`{task}`", *(answers_by_task.get(task, "") for answers_by_task in answers)]
        for task in sorted(set().union(*answers))
    ]
    proved_counts = [f"**{list(column.values()).count('true')} of {len(column)}**" for column in answers]
    lines.append(["**Proved**", *proved_counts])
    return format_table(["Program", *columns], lines, "---")


def format_proof_table(columns: Results) -> str:
    def get_proved_tasks(rows: list[Row]) -> set[str]:
        return {row.task for row in rows if row.is_solved and row.answer == "true"}

    lines = []
    for heading, rows in columns.items():
        baseline_tasks, proved_tasks = get_proved_tasks(next(iter(columns.values()))), get_proved_tasks(rows)
        safe_count, wrong_count = sum(row.expected == "true" for row in rows), sum(row.is_wrong for row in rows)
        gained_count, lost_count = len(proved_tasks - baseline_tasks), len(baseline_tasks - proved_tasks)
        lines.append([heading, f"{len(proved_tasks)} of {safe_count}", gained_count, lost_count, wrong_count])
    return format_table(["Analysis", "Safe tasks proved", "Gained", "Lost", "Wrong"], lines)


def format_resource_table(columns: Results) -> str:
    def format_distribution(values: list[float], unit: str) -> list[str]:
        if not values:
            return [""] * 3
        percentile_95 = sorted(values)[math.ceil(0.95 * len(values)) - 1]
        return [f"{value:.0f} {unit}" for value in (statistics.median(values), percentile_95, max(values))]

    lines = []
    for heading, rows in columns.items():
        times = format_distribution([1000 * row.seconds for row in rows], "ms")
        memory = format_distribution([row.peak_mib for row in rows if row.peak_mib is not None], "MiB")
        lines.append([heading, len(rows), *times, *memory])
    return format_table(
        ["Command", "Tasks", "CPU: median", "95%", "maximum", "Memory: median", "95%", "maximum"], lines
    )


def format_tables(results: Results) -> dict[str, str]:
    return {
        "linear": format_directory_table(select_columns(results, LINEAR_COLUMNS)),
        "nonlinear": format_nonlinear_table(results),
        "overflow": format_directory_table(select_columns(results, OVERFLOW_COLUMNS)),
        "verify": format_directory_table(select_columns(results, {"verify": "unloop verify"})),
        "lost": format_regression_table(results),
        "splitting": format_program_table(select_columns(results, SPLITTING_COLUMNS)),
        "acceleration": format_proof_table(select_columns(results, ACCELERATION_COLUMNS)),
        "cost": format_resource_table(select_columns(results, {"cost": "`unloop`", "check": "`unloop check`"})),
    }


def write_cactus_plot(results: Results, output_path: Path) -> None:
    columns = select_columns(results, LINEAR_COLUMNS)
    if not columns:
        return
    # Imported lazily, since a child's peak memory includes the size of this process at the fork.
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.hashsalt": "cactus", "svg.fonttype": "none", "font.size": 10})
    colours = dict(zip(LINEAR_COLUMNS.values(), ["#444444", "#999999", "#009e73", "#0072b2", "#56b4e9", "#d55e00"]))
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for heading, rows in columns.items():
        times = sorted(max(row.seconds, 0.01) for row in rows if row.is_solved)
        axes.plot(range(1, len(times) + 1), times, color=colours[heading], label=f"{heading}: {len(times)}")
    task_count = max(map(len, columns.values()))
    axes.set(xlabel=f"Tasks solved, of the {task_count} in the linear set", ylabel="CPU seconds for a task")
    axes.set(xlim=(0, task_count), yscale="log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(output_path, metadata={"Date": None})
