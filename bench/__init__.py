"""The fault benchmark. See docs/benchmark.md."""
