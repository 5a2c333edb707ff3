"""BenchExec tool-info module: builds unloop's command line and parses its verdict."""

# BenchExec has no type annotations, and may be installed outside mypy's search path.
# mypy: allow-subclassing-any, disable-error-code="import-untyped,import-not-found,attr-defined"

from benchexec import result
from benchexec.tools.template import BaseTool2, UnsupportedFeatureException

COMMANDS = ("check", "verify")
# "false" without a subproperty matches the expected verdict of any property.
RESULTS_BY_STATUS_AND_VERDICT: dict[tuple[int, str], str] = {
    (0, "Verdict: true"): result.RESULT_TRUE_PROP,
    (10, "Verdict: false"): result.RESULT_FALSE_PROP,
    (10, "Verdict: false(valid-deref)"): result.RESULT_FALSE_DEREF,
    (10, "Verdict: false(valid-free)"): result.RESULT_FALSE_FREE,
    (10, "Verdict: false(valid-memtrack)"): result.RESULT_FALSE_MEMTRACK,
    (10, "Verdict: false(valid-memcleanup)"): result.RESULT_FALSE_MEMCLEANUP,
    (20, "Verdict: unknown"): result.RESULT_UNKNOWN,
}
ERRORS_BY_STATUS = {1: "bad input", 2: "bad usage"}


class Tool(BaseTool2):
    """Runs `unloop check` or `unloop verify`. A run definition specifies one of the two in its options."""

    def name(self) -> str:
        return "unloop"

    def executable(self, tool_locator: BaseTool2.ToolLocator) -> str:
        return str(tool_locator.find_executable("unloop"))

    def version(self, executable: str) -> str:
        return str(self._version_from_tool(executable, line_prefix="unloop"))

    def cmdline(
        self, executable: str, options: list[str], task: BaseTool2.Task, rlimits: BaseTool2.ResourceLimits
    ) -> list[str]:
        # BenchExec puts a benchmark's common options before those of a run definition, but the command must be first.
        commands = [option for option in options if option in COMMANDS]
        if len(commands) != 1:
            raise UnsupportedFeatureException(
                f'expected exactly one of <option name="check"/> and <option name="verify"/>, got {commands}'
            )
        arguments = [option for option in options if option not in COMMANDS]

        explicit_options = {argument.partition("=")[0] for argument in arguments}
        task_options = {"--property": task.property_file, "--data-model": (task.options or {}).get("data_model")}
        for name, value in task_options.items():
            if value and name not in explicit_options:
                arguments += [name, value]
        return [executable, *commands, *arguments, task.single_input_file]

    def determine_result(self, run: BaseTool2.Run) -> str:
        status = run.exit_code.value
        if status in ERRORS_BY_STATUS:
            return f"{result.RESULT_ERROR} ({ERRORS_BY_STATUS[status]})"
        # A verdict is accepted only if the exit status matches it.
        verdict = next((line for line in reversed(run.output) if line.startswith("Verdict: ")), "")
        return RESULTS_BY_STATUS_AND_VERDICT.get((status, verdict), str(result.RESULT_ERROR))
