"""Modules of tools/benchmark. Each lists its benchmarks in BENCHMARKS and renders results with `format_tables`."""
