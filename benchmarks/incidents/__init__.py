"""The incident benchmark. Everything here is simulated. docs/checks.md has its method and its figures."""
