"""What a child process has used so far, from Linux's /proc."""

import os
import re
from pathlib import Path

from harness.processes import Process


def cpu_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mb(process: Process, *, peak: bool = False) -> float:
    status = Path(f"/proc/{process.child.pid}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0]) * 1024 / 1e6
