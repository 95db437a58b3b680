"""What the default level costs a TensorFlow job, beside TensorFlow's own profiler.

A shared machine's speed drifts by more than the cost, within seconds. So two equal jobs take short
turns, one of them profiled, and then swap roles, which cancels any difference between the two.
"""

import collections
import contextlib
import functools
import math
import signal
import statistics
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from bench import Bench
from harness import TensorFlowJob, only_profile, report, trace
from xspace import Space

ROUNDS = 5
TURN = 0.15  # seconds
TURNS = 40  # in one capture, from its very start
JOBS = {
    "small": ({"width": 128, "depth": 5, "batch": 32}, 1.05),
    "large": ({"width": 768, "depth": 6, "batch": 256}, 1.02),
}

Turn = Callable[[], float]
Profiler = Callable[[Any], AbstractContextManager[Turn]]


class Trial:
    def __init__(self, bench: Bench, jobs: list[Any], model: dict[str, int]) -> None:
        self.bench = bench
        self.jobs = jobs
        for job in jobs:
            job.prepare("train.graph", steps=50, **model)
        self.step = statistics.median(jobs[0].run()["step_times"])

    def turn(self, job: Any, seconds: float = TURN) -> float:
        return float(sum(job.run(steps=math.ceil(seconds / self.step))["step_times"]))

    @contextlib.contextmanager
    def nothing(self, job: Any) -> Iterator[Turn]:
        yield lambda: self.turn(job)

    @contextlib.contextmanager
    def native(self, job: Any) -> Iterator[Turn]:
        job.run(steps=0, native_logdir=str(self.bench.folder()), native_level=2, stop=False)
        yield lambda: self.turn(job)
        job.run(steps=0, stop=True)

    @contextlib.contextmanager
    def ours(self, level: int, job: Any) -> Iterator[Turn]:
        """The tracer runs only in its job's turns, so that it takes no time from the other job."""

        def turn() -> float:
            tracer.send_signal(signal.SIGCONT)
            time = self.turn(job)
            tracer.send_signal(signal.SIGSTOP)
            return time

        with trace(job, self.bench.folder(), "--host-tracer-level", level) as tracer:
            yield turn
            tracer.send_signal(signal.SIGCONT)

    def slowdown(self, profiler: Profiler) -> float:
        ratios = []
        for job, other in (self.jobs, self.jobs[::-1]):
            with profiler(job) as turn:
                times = [(turn(), self.turn(other)) for _ in range(TURNS)]
            ratios.append(sum(time for time, _ in times) / sum(time for _, time in times))
        return statistics.geometric_mean(ratios)

    def coverage(self) -> float:
        """Of the op time at level 3, the share in ops that level 2 recorded every time."""
        logdirs = {level: self.bench.folder() for level in (2, 3)}
        for level, logdir in logdirs.items():
            with trace(self.jobs[0], logdir, "--host-tracer-level", level):
                self.turn(self.jobs[0], TURN * TURNS)
        counts = Space(only_profile(logdirs[2])).op_counts()
        times: collections.Counter[bool] = collections.Counter()
        for op in report(logdirs[3])["ops"]:
            times[counts.get(f"{op['name']}:{op['type']}") == op["count"]] += op["self_ns"]
        return times[True] / (times[True] + times[False])

    def stall(self, traced: bool) -> float:
        """The longest step, less the median one, of a second in which we attach and detach."""
        job = self.jobs[0]
        job.tell(f'["run", {{"steps": {int(1 / self.step)}}}]')
        if traced:
            trace(job, self.bench.folder(), "-d", "0.3").finish()
        times = job.result()["step_times"]
        return float(max(times) - statistics.median(times))

    def native_stall(self) -> float:
        """At its stop, after as long a capture as ours."""
        options = {"native_logdir": str(self.bench.folder()), "native_level": 2}
        return float(self.jobs[0].run(steps=int(0.3 / self.step), **options)["stop_time"])


def measure_stalls(bench: Bench, trial: Trial) -> None:
    stalls = bench.interleave(
        ROUNDS,
        {
            "longest stall, with an attach and a detach": lambda: trial.stall(True),
            "longest stall, with neither": lambda: trial.stall(False),
            "the native profiler's stall at its stop": trial.native_stall,
        },
    )
    for title, samples in stalls.items():
        bench.figure(f"  {title}", [time * 1e3 for time in samples], "ms")
    ours, _, native = stalls.values()
    bench.ratio("  our stall / the native one", ours, native, at_most=0.1)


def measure(bench: Bench, jobs: list[Any], name: str) -> None:
    model, target = JOBS[name]
    trial = Trial(bench, jobs, model)
    profilers: dict[str, Profiler] = {
        "default level": functools.partial(trial.ours, 2),
        "native level 2": trial.native,
        "level 3": functools.partial(trial.ours, 3),
        "untraced, as a control": trial.nothing,
    }
    ratios = bench.interleave(
        ROUNDS, {title: functools.partial(trial.slowdown, p) for title, p in profilers.items()}
    )
    bench.figure(f"{name} step, untraced", [trial.step * 1e3], "ms")
    for title, samples in ratios.items():
        limit = target if title == "default level" else None
        bench.figure(f"  {title} / untraced", samples, "x", at_most=limit)
    small = name == "small"
    ours, native = ratios["default level"], ratios["native level 2"]
    bench.ratio("  default level / native level 2", ours, native, at_most=1 if small else None)
    bench.figure("  share of op time recorded", [trial.coverage()], at_least=None if small else 0.9)
    if small:
        measure_stalls(bench, trial)


def run(bench: Bench) -> None:
    jobs = [TensorFlowJob(stderr=subprocess.DEVNULL) for _ in range(2)]
    for name in JOBS:
        measure(bench, jobs, name)
