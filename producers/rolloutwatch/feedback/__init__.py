"""What the monitor knows, brought back to the trainer: findings for its loop, and metrics for its tracker.

All of this is imported by every worker, so numpy, the fold and HTTP load only when a source is first asked.
"""
