"""BenchExec loads a tool-info module of another project only from a package."""
