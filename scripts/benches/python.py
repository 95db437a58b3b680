"""What sampling Python stacks costs a job that does nothing but call Python functions."""

import contextlib
import json
import os
import signal
from collections.abc import Callable, Iterator
from typing import Any

from bench import Bench
from harness import JOBS, Job, only_profile, python, trace
from xspace import Space

VERSIONS = ("3.10", "3.11", "3.12", "3.13")
ROUNDS = 251
DEPTH = 40
IDLE_THREADS = 8
WORK_SECONDS = 0.03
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


def compare(bench: Bench, job: Any, title: str, level: str, at_most: float | None) -> None:
    """A machine's speed drifts by more than sampling costs, so one tracer is stopped and continued
    around short pieces of one job's work."""
    work = max(1, round(WORK_SECONDS * 50 / call(job, "work", 50, DEPTH)))

    def after(tracer: Any, number: signal.Signals) -> Callable[[], float]:
        def measure() -> float:
            tracer.send_signal(number)
            call(job, "work", work // 5, DEPTH)
            return float(call(job, "work", work, DEPTH))

        return measure

    with trace(job, bench.folder(), *LEVELS[level]) as tracer:
        call(job, "calls_libc", 0.01)
        measures = {"on": after(tracer, signal.SIGCONT), "off": after(tracer, signal.SIGSTOP)}
        times = bench.interleave(ROUNDS, measures)
        tracer.send_signal(signal.SIGCONT)
    bench.ratio(f"{title}, {level} / not sampled", times["on"], times["off"], at_most)

    logdir = bench.folder()
    with trace(job, logdir, *LEVELS[level]):
        call(job, "calls_libc", 0.01)
        call(job, "work", 20 * work, DEPTH)
    load = Space(only_profile(logdir)).host["python_sampling_load"]
    bench.figure(f"{title}, {level}: sampling takes", [100 * load], "% of a CPU")


def run(bench: Bench) -> None:
    for version in VERSIONS:
        if not python(f"cpython-{version}").exists():
            bench.note(f"NOT MEASURED: no CPython {version}; see scripts/needs/cpython.sh")
            continue
        job = Job(python(f"cpython-{version}"), JOBS / "py_stacks.py")
        call(job, "many_threads", IDLE_THREADS)
        compare(bench, job, version, "level 1", 1.02)
        if version == "3.11":
            compare(bench, job, version, "level 0", 1.02)
            with on_one_processor(job):
                compare(bench, job, f"{version} on the tracer's CPU", "level 1", None)
        job.stop()
