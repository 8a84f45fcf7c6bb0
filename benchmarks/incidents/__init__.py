"""The incident benchmark. Everything here is simulated. docs/performance.md has its method and its figures."""
