"""What --sched adds to a context switch, of the job and of a bystander."""

import os

from bench import Bench
from harness import Job, trace

ROUNDS = 9
TRIPS = 20000


def run(bench: Bench) -> None:
    job, bystander = Job.fixture("contends"), Job.fixture("contends")
    for process in (job, bystander):
        os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})

    def switch(process: Job) -> float:
        return int(process.ask(f"bounce {TRIPS}")) / (2 * TRIPS) / 1000

    def traced(process: Job) -> float:
        with trace(job, bench.folder(), "--sched"):
            return switch(process)

    samples = bench.interleave(
        ROUNDS,
        {
            "untraced": lambda: switch(job),
            "the job's": lambda: traced(job),
            "a bystander's": lambda: traced(bystander),
        },
    )
    for name, times in samples.items():
        bench.figure(f"a context switch, {name}", times, "µs")
