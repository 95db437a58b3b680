"""What --enable-traceme and the JAX probes cost, and how soon TraceMe stops after a SIGKILL."""

import signal
import statistics
import time
from collections.abc import Callable
from typing import Any

from bench import Bench
from harness import Job, TensorFlowJob, trace
from traceme_tools import JaxJob

ROUNDS = 7
STEPS = 100
FLAG = "--enable-traceme"


def compare(bench: Bench, title: str, job: Any, work: Callable[..., list[float]]) -> None:
    def traced(*flags: str) -> Callable[[], float]:
        def measure() -> float:
            with trace(job, bench.folder(), *flags):
                return statistics.median(work())

        return measure

    samples = bench.interleave(
        ROUNDS,
        {
            "alone": lambda: statistics.median(work()),
            "its own profiler": lambda: statistics.median(
                work(native_logdir=str(bench.folder()), native_level=2)
            ),
            "default": traced(),
            FLAG: traced(FLAG),
        },
    )
    alone = samples.pop("alone")
    bench.figure(f"{title}: step", [seconds * 1000 for seconds in alone], "ms")
    for name, times in samples.items():
        bench.ratio(f"{title}: {name}", times, alone)


def time_to_stop(bench: Bench, links: str) -> float:
    job = Job.fixture("recorder")
    tracer = trace(job, bench.folder(), FLAG, "--links", links)
    tracer.send_signal(signal.SIGKILL)
    killed = time.monotonic()
    while job.ask("level") != "-1":
        time.sleep(0.001)
    return time.monotonic() - killed


def run(bench: Bench) -> None:
    for links in ("auto", "perf"):
        times = [time_to_stop(bench, links) for _ in range(ROUNDS)]
        bench.figure(f"from SIGKILL to off, --links {links}", times, "s", at_most=1)
    jax = JaxJob()
    compare(bench, "JAX", jax, lambda **options: jax.call("train", steps=STEPS, **options))
    jax.stop()
    tensorflow = TensorFlowJob()
    tensorflow.prepare("train.graph", steps=STEPS)
    compare(
        bench, "TensorFlow", tensorflow, lambda **options: tensorflow.run(**options)["step_times"]
    )
