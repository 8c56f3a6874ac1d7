"""Each module prints figures that docs/benchmarks.md quotes."""
