"""benchsys's own benchmarks: `make bench`, or `make bench ARGS="zoo scale"`. Run nothing else."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from perf import (
    campaign,
    causes,
    checker,
    command_lines,
    commands,
    compilation,
    dashboard,
    detector,
    diffs,
    exchange,
    generation,
    imports,
    large,
    libraries,
    library,
    looping,
    model_verdicts,
    models,
    peers,
    phases,
    plain,
    pytest_suites,
    roofline,
    scale,
    soak,
    stand_in,
    summaries,
    tracking,
    training,
    tutorial,
    verdicts,
    week,
)
from support.project import REPOSITORY, Project


def mutants(project, folder):
    from perf import kernelbench  # it imports torch, which most benchmarks do without

    return kernelbench.mutants(project, folder)


def opinfo(project):
    from perf.opinfo import operators

    return operators(project)


def against_themselves(suite):
    def benchmark(project, folder):
        from perf import suites

        return suites.against_themselves(suite, folder)

    return benchmark


BENCHMARKS = {
    "startup": commands.startup,
    "quick": commands.quick_suite,
    "stand_in": stand_in.quick_suite,
    "card_use": stand_in.card_use,
    "sharing": commands.short_run_during_a_long_one,
    "zoo": checker.zoo,
    "assert_close": checker.assert_close_on_the_zoo,
    "verify_first_call": library.first_call,
    "verify_zoo": library.zoo,
    "timeit": library.against_timer,
    "mutants": mutants,
    "kernelbench": against_themselves("kernelbench"),
    "flashinfer": against_themselves("flashinfer"),
    "sol_execbench": against_themselves("sol_execbench"),
    "opinfo": opinfo,
    "import_counts": libraries.import_counts,
    "transformers": libraries.transformers_job,
    "looping": looping.looping_oracles,
    "large": large.gated_projections,
    "model": models.against_a_bare_loop,
    "memory": models.memory_with_more_data,
    "distilbert": models.distilbert_on_sst2,
    "compilation": compilation.costs,
    "roofline": roofline.shares,
    "causes": causes.injected_slowdowns,
    "causes_cost": causes.cost,
    "model_verdicts": model_verdicts.sound_and_defective,
    "vocabulary": model_verdicts.memory_with_a_large_vocabulary,
    "lambada": model_verdicts.gpt2_on_lambada,
    "generation": generation.against_a_bare_loop,
    "generation_verdicts": generation.verdicts,
    "training_verdicts": training.verdicts,
    "training_loop": training.against_a_bare_loop,
    "scale": scale.empty_cases,
    "detect_scores": detector.scores,
    "detect_speed": detector.against_otava,
    "detect_length": detector.linearity,
    "detect_replay": detector.replay,
    "detect_suites": tracking.related_suites,
    "detect_store": tracking.large_history,
    "detect_nights": tracking.quiet_nights,
    "culprits": tracking.culprits,
    **verdicts.BENCHMARKS,
    "summaries": summaries.coverage,
    "plain_startup": plain.startup,
    "plain_verdicts": plain.verdicts,
    "command": command_lines.three_per_cent,
    "pytest_suite": pytest_suites.graphql_core,
    "pytest_plugin": pytest_suites.unused_plugin,
    "peers": peers.head_to_head,
    "profile": phases.nightly_suite,
    "tutorial": tutorial.to_the_letter,
    "workflows": tutorial.other_workflows,
    "week": week.nights,
    "soak": soak.soak,
    "campaign": campaign.campaign,
    "exchange": exchange.a_million_results,
    "imports": imports.real_files,
    "dashboard": dashboard.pages,
    **diffs.BENCHMARKS,
}
# These benchmarks take a second argument: the path that this option gives.
DATA = {
    "zoo": "zoo",
    "assert_close": "zoo",
    "verify_zoo": "zoo",
    "mutants": "kernelbench",
    "kernelbench": "kernelbench",
    "flashinfer": "flashinfer",
    "sol_execbench": "sol-execbench",
    "detect_scores": "histories",
    "diff_histories": "histories",
    "imports": "imports",
    "distilbert": "sst2",
    "lambada": "lambada",
}


def folder(text):
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text).resolve()


def file(text):
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).resolve()


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"by default, all of: {', '.join(BENCHMARKS)}")
    add(
        "--zoo",
        type=folder,
        metavar="DIR",
        default=REPOSITORY / "tests/zoo",
        help="job files with implementations named right_* and wrong_*; by default tests/zoo",
    )
    add("--kernelbench", type=folder, metavar="DIR", help="KernelBench's problems, as level*/*.py")
    add("--flashinfer", type=folder, metavar="DIR", help="FlashInfer-Bench's trace set")
    add("--sol-execbench", dest="sol-execbench", type=folder, metavar="DIR", help="its problems")
    add("--histories", type=folder, metavar="DIR", help="real timings, with their score.py")
    add("--imports", type=folder, metavar="DIR", help="other tools' files, with */EXPECTED.tsv")
    add("--sst2", type=file, metavar="FILE", help="SST-2's validation set, dev.tsv")
    add("--lambada", type=file, metavar="FILE", help="LAMBADA's test set, as JSON Lines")
    return parser


def main():
    parser = make_parser()
    options = vars(parser.parse_intermixed_args())
    missing = {
        name: f"needs data that the repository does not hold: give its path with --{option}"
        for name, option in DATA.items()
        if options[option] is None
    }
    for name in options["names"]:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name}: choose from {', '.join(BENCHMARKS)}")
        if name in missing:
            parser.error(f"{name} {missing[name]}")
    for name in options["names"] or BENCHMARKS:
        if name in missing:
            print(f"{name}: skipped, as it {missing[name]}", flush=True)
            continue
        data = [options[DATA[name]]] if name in DATA else []
        with tempfile.TemporaryDirectory() as root:
            project = Project(Path(root, "project"))
            project.write("benchsys.toml", "reference_cache_gb = 0\n")
            for line in BENCHMARKS[name](project, *data):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
