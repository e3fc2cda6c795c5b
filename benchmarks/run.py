"""Run fisherkit and its baselines on the same seeded data, and print Markdown tables."""

import argparse
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_info

from harness import HEADER, Row, draw_chart
from peers import report_missing_peer

# The module and the function of each suite.
SUITES = {
    "dlib_functions": ("bench_dlib_functions", "bench_dlib_functions"),
    "numpy_baselines": ("bench_dlib_functions", "bench_numpy_baselines"),
    "lda_shapes": ("bench_dlib_functions", "bench_lda_shapes"),
    "square": ("bench_high_dimensional", "bench_square"),
    "wide": ("bench_high_dimensional", "bench_wide"),
    "wide_estimator": ("bench_wide_estimator", "bench_wide_estimator"),
    "sparse": ("bench_high_dimensional", "bench_sparse"),
    "score_distributions": ("bench_difficult_inputs", "bench_score_distributions"),
    "layouts": ("bench_difficult_inputs", "bench_layouts"),
    "ill_conditioned": ("bench_difficult_inputs", "bench_ill_conditioned"),
    "threads": ("bench_threads", "bench_threads"),
    "interrupts": ("bench_threads", "bench_interrupts"),
    "apply": ("bench_pipelines", "bench_apply"),
    "streaming": ("bench_pipelines", "bench_streaming"),
    "estimator": ("bench_pipelines", "bench_estimator"),
    "labels": ("bench_labels", "bench_labels"),
    "metrics": ("bench_metrics", "bench_metrics"),
    "reports": ("bench_metrics", "bench_reports"),
    "counted_scores": ("bench_counted_scores", "bench_counted_scores"),
    "condition_intervals": ("bench_metrics", "bench_condition_intervals"),
    "scoring": ("bench_scoring", "bench_scoring"),
    "pairs": ("bench_scoring", "bench_pairs"),
    "error_lists": ("bench_error_lists", "bench_error_lists"),
    "dask_pairs": ("bench_dask_pairs", "bench_dask_pairs"),
    "pair_plots": ("bench_pair_plots", "bench_pair_plots"),
    "search": ("bench_scoring", "bench_search"),
    "spectra": ("bench_spectra", "bench_spectra"),
    "search_shapes": ("bench_scoring_regimes", "bench_search_shapes"),
    "as_norm": ("bench_scoring_regimes", "bench_as_norm"),
    "dense_trials": ("bench_scoring_regimes", "bench_dense_trials"),
    "scoring_threads": ("bench_scoring_regimes", "bench_scoring_threads"),
    "pair_interval": ("bench_pair_interval", "bench_pair_interval"),
    "retrieval": ("bench_retrieval", "bench_retrieval"),
    "backend": ("bench_backend", "bench_backend"),
    "scale": ("bench_scale", "bench_scale"),
    "files": ("bench_score_files", "bench_files"),
    "large_files": ("bench_score_files", "bench_large_files"),
    "score_command": ("bench_score_command", "bench_score_command"),
    "simulations": ("simulations", "simulations"),
}


def run_suite(name: str) -> list[Row]:
    module_name, function_name = SUITES[name]
    module = import_module(module_name)
    print(f"\n## {name}\n\n{getattr(module, 'HEADER', HEADER)}")
    rows = []
    for row in getattr(module, function_name)():
        print(row.format_markdown(), flush=True)
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=["dlib_functions"], help=f"all, or any of: {', '.join(SUITES)}"
    )
    parser.add_argument(
        "--chart", type=Path, help="output file for a chart of the dlib_functions suite"
    )
    arguments = parser.parse_args()
    names = list(SUITES) if arguments.suites == ["all"] else arguments.suites
    if unknown := set(names) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")

    for name in names:
        try:
            rows = run_suite(name)
        except ModuleNotFoundError as error:
            report_missing_peer(error.name)
            print(f"The rest of the suite {name} requires {error.name}.")
            continue
        if name == "dlib_functions" and arguments.chart:
            draw_chart(rows, arguments.chart)
    print()
    for pool in threadpool_info():
        print(pool["internal_api"], pool["version"], pool.get("architecture"), pool["num_threads"])


if __name__ == "__main__":
    main()
