"""What the default level costs a TensorFlow job, beside TensorFlow's own profiler."""

import collections
import statistics
import subprocess
from typing import Any

from bench import Bench
from harness import TensorFlowJob, only_profile, report, trace
from xspace import Space

ROUNDS = 11
SECONDS = 1.0  # of each run, the first look at every op included
JOBS = {
    "small": ({"width": 128, "depth": 5, "batch": 32}, 1.05),
    "large": ({"width": 768, "depth": 6, "batch": 256}, 1.02),
}


class Trial:
    def __init__(self, bench: Bench, job: Any, model: dict[str, int]) -> None:
        self.bench = bench
        self.job = job
        job.prepare("train.graph", steps=100, **model)
        self.steps = int(SECONDS / statistics.median(job.run()["step_times"]))
        self.native_stalls: list[float] = []
        self.logdirs: dict[int, Any] = {}

    def plain(self, **options: Any) -> float:
        result = self.job.run(steps=self.steps, **options)
        if options:
            self.native_stalls.append(result["stop_time"])
        return float(statistics.mean(result["step_times"]))

    def native(self) -> float:
        return self.plain(native_logdir=str(self.bench.folder()), native_level=2)

    def ours(self, level: int) -> float:
        self.logdirs[level] = self.bench.folder()
        with trace(self.job, self.logdirs[level], "--host-tracer-level", level):
            return self.plain()

    def coverage(self) -> float:
        """Of the op time at level 3, the share in ops that level 2 recorded every time."""
        counts = Space(only_profile(self.logdirs[2])).op_counts()
        times: collections.Counter[bool] = collections.Counter()
        for op in report(self.logdirs[3])["ops"]:
            times[counts.get(f"{op['name']}:{op['type']}") == op["count"]] += op["self_ns"]
        return times[True] / (times[True] + times[False])

    def stall(self, traced: bool) -> float:
        """The longest step, less the median one, of a run in which we attach and detach."""
        self.job.tell(f'["run", {{"steps": {self.steps}}}]')
        if traced:
            trace(self.job, self.bench.folder(), "-d", "0.3").finish()
        times = self.job.result()["step_times"]
        return float(max(times) - statistics.median(times))


def measure(bench: Bench, job: Any, name: str) -> None:
    model, target = JOBS[name]
    trial = Trial(bench, job, model)
    times = bench.interleave(
        ROUNDS,
        {
            "plain": trial.plain,
            "native": trial.native,
            "level 2": lambda: trial.ours(2),
            "level 3": lambda: trial.ours(3),
        },
    )
    bench.figure(f"{name} step, untraced", [time * 1e3 for time in times["plain"]], "ms")
    bench.ratio("  default level / untraced", times["level 2"], times["plain"], at_most=target)
    bench.ratio("  native level 2 / untraced", times["native"], times["plain"])
    bench.ratio("  level 3 / untraced", times["level 3"], times["plain"])
    if name == "large":
        bench.figure("  share of op time recorded", [trial.coverage()], at_least=0.9)
        return
    bench.ratio("  default level / native level 2", times["level 2"], times["native"], at_most=1)
    bench.figure("  share of op time recorded", [trial.coverage()])
    stalls = bench.interleave(
        ROUNDS, {"ours": lambda: trial.stall(True), "none": lambda: trial.stall(False)}
    )
    for title, samples in [
        ("longest stall, with an attach and a detach", stalls["ours"]),
        ("longest stall, with neither", stalls["none"]),
        ("the native profiler's stall at its stop", trial.native_stalls),
    ]:
        bench.figure(f"  {title}", [time * 1e3 for time in samples], "ms")
    bench.ratio("  our stall / the native one", stalls["ours"], trial.native_stalls, at_most=0.1)


def run(bench: Bench) -> None:
    job = TensorFlowJob(stderr=subprocess.DEVNULL)
    for name in JOBS:
        measure(bench, job, name)
