"""Attaching to TensorFlow, and which of its functions need the ret fallback."""

import re
import signal
import subprocess
import time
from typing import Any

from bench import Bench
from harness import TensorFlowJob, trace, xprof_bpf

ROUNDS = 9


def attach_time(bench: Bench, job: Any) -> float:
    start = time.perf_counter()
    tracer = trace(job, bench.folder())
    took = time.perf_counter() - start
    tracer.send_signal(signal.SIGINT)
    tracer.wait()
    return took


def run(bench: Bench) -> None:
    for version in ("tf-new", "tf-old"):
        job = TensorFlowJob(version, stderr=subprocess.DEVNULL)
        job.prepare("train.graph")
        times = [attach_time(bench, job) for _ in range(ROUNDS)]
        bench.figure(f"{version}: from our start to 'recording'", times, "s", at_most=0.5)
        listing = xprof_bpf("check", "-p", job.pid, "--host-tracer-level", 3).stdout
        probed = re.findall(r"^ +(\S+): \w+ entry(.*)", listing, re.M)
        slow = [name for name, exits in probed if "ret fallback" in exits]
        bench.note(f"{len(slow)} of {len(probed)} need the ret fallback: {', '.join(slow)}")
        job.stop()
