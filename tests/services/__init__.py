"""Real services for tests and benchmarks: installed on first use, started on loopback, ended on exit."""
