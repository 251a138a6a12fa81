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
        help="run the cells whose name contains any of these: dice, viterbi, sensor/em",
    )
    parser.add_argument("--only-us", action="store_true", help="load and time no peer")
    parser.add_argument("--rounds", type=int, default=5, help="turns each contender takes")
    parser.add_argument("--list", action="store_true", help="name the cells and stop")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    cores.limit_libraries()
    cores.pin(1)
    from benchmarks import report  # loads NumPy, so it must follow the limits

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
    return report.run(cells, arguments.rounds, with_peers=not arguments.only_us)


if __name__ == "__main__":
    sys.exit(main())
