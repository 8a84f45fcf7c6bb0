"""Simulated learners that are shaped like agentic RL, from the reference folder beside the repository."""
