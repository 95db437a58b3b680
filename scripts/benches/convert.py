"""Conversion speed, and the tracer's memory, at 1 and at 10 million events."""

import os
import re
import shutil
import signal
from pathlib import Path

from bench import Bench
from harness import Job, trace, xprof_bpf

SIZES = (1_000_000, 10_000_000)


def capture(bench: Bench, events: int) -> tuple[Path, float]:
    """Gives the spool, and the tracer's peak resident size in MiB over capture and conversion."""
    job = Job.fixture("calls")
    logdir = bench.folder()
    tracer = trace(job, logdir, "--keep-spool", "--probe=calls:cheap", "--probe=calls:outer")
    job.ask(f"threads 4 {events // 4}")
    tracer.send_signal(signal.SIGINT)
    _, _, usage = os.wait4(tracer.pid, 0)
    return next(logdir.glob("*.spool")), usage.ru_maxrss / 1024


def rate(bench: Bench, spool: Path, events: int) -> float:
    """In millions of events a second, from the spool to the published file."""
    logdir = bench.folder()
    messages = xprof_bpf("convert", "-v", spool, "-o", logdir).stderr
    shutil.rmtree(logdir)
    (seconds,) = re.findall(r"converted in ([\d.]+) s", messages)
    return events / float(seconds) / 1e6


def run(bench: Bench) -> None:
    (small, small_peak), (large, large_peak) = (capture(bench, events) for events in SIZES)
    rates = bench.interleave(
        5,
        {
            "small": lambda: rate(bench, small, SIZES[0]),
            "large": lambda: rate(bench, large, SIZES[1]),
        },
    )
    bench.figure("conversion of 1 million events", rates["small"], "million/s", at_least=2)
    bench.figure("conversion of 10 million events", rates["large"], "million/s", at_least=2)
    bench.ratio("time for an event, 10 million / 1 million", rates["small"], rates["large"], 1.25)
    bench.figure("peak memory, 1 million events", [small_peak], "MiB", at_most=128)
    bench.figure("peak memory, 10 million events", [large_peak], "MiB", at_most=128)
    bench.ratio("peak memory, 10 million / 1 million", [large_peak], [small_peak], 1.1)
