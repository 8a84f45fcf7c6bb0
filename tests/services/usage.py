"""What a process has used, as Linux reports it."""

import os
from pathlib import Path


def resident_megabytes(pid: int, *, peak: bool = False) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM" if peak else "VmRSS"].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    """User and system time, of all its threads."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
