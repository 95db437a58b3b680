"""What sampling Python stacks costs a job that does nothing but call Python functions."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

from bench import Bench
from harness import JOBS, Job, only_profile, python, trace
from xspace import Space

VERSIONS = ("3.10", "3.11", "3.12", "3.13")
ROUNDS = 41
DEPTH = 40
IDLE_THREADS = 8
WORK_SECONDS = 0.25
LEVELS = {
    "level 1": ("--python-tracer-level", "1"),
    # Level 0 samples only beside something else, here a probe that fires once.
    "level 0": ("--probe", "libc.so.6:getppid"),
}


def call(job: Any, *request: object) -> Any:
    return json.loads(job.ask(json.dumps(request)))


@contextlib.contextmanager
def on_one_processor(job: Any) -> Iterator[None]:
    """Tracers inherit our affinity, so all their time is taken from the job."""
    allowed = os.sched_getaffinity(0)
    for pid in (0, job.pid):
        os.sched_setaffinity(pid, {min(allowed)})
    try:
        yield
    finally:
        for pid in (0, job.pid):
            os.sched_setaffinity(pid, allowed)


def compare(bench: Bench, job: Any, title: str, levels: list[str], at_most: float | None) -> None:
    """All measures use one process, since two differ by more than the sampling costs."""
    work = max(1, round(WORK_SECONDS * 50 / call(job, "work", 50, DEPTH)))
    loads: dict[str, list[float]] = {level: [] for level in levels}

    def alone() -> float:
        return float(call(job, "work", work, DEPTH))

    def traced(level: str) -> Callable[[], float]:
        def measure() -> float:
            logdir = bench.folder()
            with trace(job, logdir, *LEVELS[level]):
                call(job, "calls_libc", 0.01)
                seconds = alone()
            loads[level].append(100 * Space(only_profile(logdir)).host["python_sampling_load"])
            return seconds

        return measure

    times = bench.interleave(ROUNDS, {"alone": alone} | {level: traced(level) for level in levels})
    for level in levels:
        bench.ratio(f"{title}, {level} / untraced", times[level], times["alone"], at_most)
        bench.figure(f"{title}, {level}: sampling takes", loads[level], "% of a CPU")


def run(bench: Bench) -> None:
    for version in VERSIONS:
        if not python(f"cpython-{version}").exists():
            bench.note(f"NOT MEASURED: no CPython {version}; see scripts/needs/cpython.sh")
            continue
        job = Job(python(f"cpython-{version}"), JOBS / "py_stacks.py")
        call(job, "many_threads", IDLE_THREADS)
        compare(bench, job, version, list(LEVELS) if version == "3.11" else ["level 1"], 1.02)
        if version == "3.11":
            with on_one_processor(job):
                compare(bench, job, f"{version} on the tracer's CPU", ["level 1"], None)
        job.stop()
