"""Rollout workers that measure themselves and print JSON. Each runs as a process of its own."""
