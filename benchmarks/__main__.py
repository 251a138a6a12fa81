"""Times streamhmm and its peers on the same work, and compares each ratio with its target."""

import argparse
import importlib
import pkgutil
import sys

from benchmarks import cores, groups


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "filters",
        nargs="*",
        help="run the cells whose name contains any of these: dice, sensor/em, training/, memory",
    )
    parser.add_argument("--only-us", action="store_true", help="load and time no peer")
    parser.add_argument("--rounds", type=int, default=5, help="turns each contender takes")
    parser.add_argument(
        "--peer-fits", type=int, default=10, help="hmmlearn fits for each row of the training table"
    )
    parser.add_argument("--list", action="store_true", help="name the cells and stop")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    cores.limit_libraries()
    cores.pin(1)
    from benchmarks import harness, report  # these load NumPy, so they must follow the limits

    cells = [
        cell
        for module in pkgutil.iter_modules(groups.__path__)
        for cell in importlib.import_module(f"{groups.__name__}.{module.name}").cells()
        if not arguments.filters or any(text in cell.name for text in arguments.filters)
    ]
    if not cells:
        sys.exit("No cell matches; --list names them.")
    if arguments.list:
        print("\n".join(cell.name for cell in cells))
        return 0
    timed = [cell for cell in cells if isinstance(cell, harness.Cell)]
    studies = [cell for cell in cells if isinstance(cell, harness.Study)]
    status = report.run(timed, arguments.rounds, with_peers=not arguments.only_us) if timed else 0
    return status | report.run_studies(studies, 0 if arguments.only_us else arguments.peer_fits)


if __name__ == "__main__":
    sys.exit(main())
