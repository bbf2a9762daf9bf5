"""benchsys's own benchmarks: `make bench`, or `make bench ARGS="zoo scale"`. Run nothing else."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from perf import (
    checker,
    commands,
    dashboard,
    detector,
    exchange,
    gpu,
    models,
    peers,
    phases,
    scale,
    soak,
    tracking,
    verdicts,
    week,
)
from support.project import Project

BENCHMARKS = {
    "startup": commands.startup,
    "quick": commands.quick_suite,
    "sharing": commands.short_run_during_a_long_one,
    "zoo": checker.zoo,
    "assert_close": checker.assert_close_on_the_zoo,
    "model": models.against_a_bare_loop,
    "memory": models.memory_with_more_data,
    "scale": scale.empty_cases,
    "detect_scores": detector.scores,
    "detect_speed": detector.against_otava,
    "detect_length": detector.linearity,
    "detect_replay": detector.replay,
    "detect_store": tracking.large_history,
    "detect_nights": tracking.quiet_nights,
    "culprits": tracking.culprits,
    **verdicts.BENCHMARKS,
    "peers": peers.head_to_head,
    "profile": phases.nightly_suite,
    "week": week.nights,
    "soak": soak.soak,
    "exchange": exchange.a_million_results,
    "dashboard": dashboard.pages,
    "gpu_zoo": gpu.zoo,
    "gpu_timer": gpu.beside_do_bench,
    "gpu_compare": gpu.comparison,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            for line in BENCHMARKS[name](Project(Path(folder, "project"))):
                print(f"{name}: {line}", flush=True)
