"""What one span costs the thread that makes the call.

Flat out, and at a job's more usual rate, where a tracer that wakes its reader pays for each call.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench import Bench
from harness import BUILD, FIXTURES, Job, Process, report, trace

CALLS = 2000
ROUNDS = 101

BPFTRACE = """
uprobe:PROGRAM:cheap { @start[tid] = nsecs; }
uretprobe:PROGRAM:cheap /@start[tid]/ {
    printf("%d %lld %lld\\n", tid, @start[tid], nsecs); delete(@start[tid]);
}"""


def own_copy(bench: Bench) -> tuple[Any, Path]:
    """Probes on one file would run each other's filters, so every tracer gets its own."""
    program = Path(shutil.copy(FIXTURES / "calls", bench.folder()))
    return Job(program), program


def cost(job: Any, function: str = "cheap", calls: int = CALLS) -> Callable[[], float]:
    def measure() -> float:
        time.sleep(0.02)  # for the readers to catch up
        return int(job.ask(f"{function} {calls}")) / calls / 1000

    return measure


@contextlib.contextmanager
def peer(job: Any, script: str, output: Path) -> Iterator[None]:
    """Runs a tracer that needs tracefs, in a mount namespace of its own, until it slows the job."""
    mounts = "mount -t tracefs none /sys/kernel/tracing; mount -t debugfs none /sys/kernel/debug"
    with output.open("w") as file:
        command = ("unshare", "--mount", "bash", "-c", f"{mounts}; {script}")
        tracer = Process(*command, stdout=file, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        while cost(job)() < 0.3:
            assert tracer.poll() is None, output.read_text()
        time.sleep(1)
        yield
    finally:
        if tracer.poll() is None:
            os.killpg(tracer.pid, signal.SIGINT)
        tracer.wait()


def run(bench: Bench) -> None:
    jobs = {
        name: own_copy(bench)
        for name in ("none", "ours", "pair", "sites", "bpftrace", "perf", "left")
    }
    for floor in ("pair", "sites"):
        job, program = jobs[floor]
        Job(BUILD / "tests/tools/empty_probes", job.pid, program, "cheap", floor)
    killed = trace(jobs["left"][0], bench.folder(), "--probe", "calls:cheap")
    killed.finish(signal.SIGKILL, status=-signal.SIGKILL)

    with contextlib.ExitStack() as stack:
        job, program = jobs["bpftrace"]
        script = f"exec bpftrace -p {job.pid} -e '{BPFTRACE.replace('PROGRAM', str(program))}'"
        pages = "BPFTRACE_PERF_RB_PAGES=1024"
        stack.enter_context(peer(job, f"{pages} {script}", program.parent / "out"))
        job, program = jobs["perf"]
        group = f"xprof_bench_{job.pid}"
        script = (
            f"trap 'perf probe -q -d {group}:*' EXIT; trap : INT; export HOME={program.parent};"
            f"perf probe -q -x {program} -a {group}:in=cheap -a {group}:out=cheap%return &&"
            f"perf record -q -N -m 1024 -e '{group}:*' -p {job.pid} -o {program.parent}/perf.data"
        )
        stack.enter_context(peer(job, script, program.parent / "out"))
        ours = jobs["ours"][0]
        stack.enter_context(
            trace(ours, bench.folder(), "--probe=calls:cheap", "--probe=calls:by_ret")
        )
        measures = {name: cost(job) for name, (job, _) in jobs.items()}
        costs = bench.interleave(ROUNDS, measures | {"ret": cost(ours, "by_ret")})
        paced = bench.interleave(
            ROUNDS // 4, {name: cost(job, "paced", 500) for name, (job, _) in jobs.items()}
        )

    bench.figure("empty uprobe and uretprobe", costs["pair"], "µs")
    bench.figure("empty probes on our two sites", costs["sites"], "µs")
    bench.figure("xprof-bpf, emulated sites", costs["ours"], "µs")
    bench.figure("xprof-bpf, ret fallback", costs["ret"], "µs")
    bench.figure("bpftrace", costs["bpftrace"], "µs")
    bench.figure("perf record", costs["perf"], "µs")
    bench.ratio("emulated sites / empty pair", costs["ours"], costs["pair"], at_most=1.1)
    bench.ratio("empty probes on our sites / empty pair", costs["sites"], costs["pair"])
    bench.ratio("emulated sites / bpftrace", costs["ours"], costs["bpftrace"], at_most=1 / 3)
    bench.ratio("emulated sites / perf record", costs["ours"], costs["perf"], at_most=1)
    bench.figure("at 10,000 calls a second: empty pair", paced["pair"], "µs")
    bench.ratio("  emulated sites / empty pair", paced["ours"], paced["pair"], at_most=1.1)
    bench.ratio("  emulated sites / bpftrace", paced["ours"], paced["bpftrace"], at_most=1 / 3)
    bench.ratio("  emulated sites / perf record", paced["ours"], paced["perf"], at_most=1)
    bench.ratio("ret fallback / empty pair", costs["ret"], costs["pair"])
    bench.ratio("after a killed tracer / never traced", costs["left"], costs["none"])

    logdir = bench.folder()
    with trace(ours, logdir, "--probe=calls:cheap"):
        ours.ask("cheap 3000000")
    bench.figure("calls lost of 3 million, flat out", [report(logdir)["lost_events"]], at_most=0)
