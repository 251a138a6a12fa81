"""Runs cells and studies, and prints a line for each."""

from collections.abc import Sequence

from benchmarks import cores
from benchmarks.harness import Cell, Study, best_times, disagreements, warm_up
from streamhmm import kernels


def run(cells: Sequence[Cell], rounds: int, with_peers: bool) -> int:
    """Return an exit status: 1 if a cell failed, or a peer computed another answer than ours."""
    pinning = "pinned to one core" if cores.CAN_PIN else "one thread, not pinned"
    print(f"Kernel build: {kernels.BUILD}. float64, {pinning}, best of up to {rounds} turns.")
    print("Times are ns a frame. The ratio is the fastest peer's time over ours.\n")
    heading = f"{'ratio':>9}{'target':>8}{'':8}peers" if with_peers else ""
    print(f"{'cell':<26}{'us':>11}{heading}")
    short, wrong = [], []
    notes: dict[str, list[str]] = {}
    for cell in cells:
        try:
            ours = cell.ours()
            answer = warm_up(ours)
        except Exception as error:  # one broken cell should not cost the rest of the run
            print(f"{cell.name:<26}FAILED: {error!r}", flush=True)
            wrong.append(cell.name)
            continue
        peers = cell.peers() if with_peers else []
        faults = [
            f"{peer.name}: {fault}"
            for peer in peers
            for fault in disagreements(answer, warm_up(peer))
        ]
        our_time, *peer_times = best_times([ours, *peers], rounds)
        line = f"{cell.name:<26}{our_time:>11,.1f}"
        if peers:
            ratio = min(peer_times) / our_time
            mark = "SHORT" if ratio < cell.target else ""
            ranked = sorted(zip(peer_times, (peer.name for peer in peers), strict=True))
            line += f"{ratio:>8.2f}x{cell.target:>7.3g}x {mark:<7}"
            line += "; ".join(f"{name} {time:,.1f}" for time, name in ranked)
            short += [cell.name] if mark else []
        print(line, *(f"    ANSWERS DIFFER, {fault}" for fault in faults), sep="\n", flush=True)
        wrong += [cell.name] if faults else []
        for note in cell.notes:
            notes.setdefault(note, []).append(cell.name)
    if with_peers:
        print()
        for note, names in notes.items():
            print(f"{', '.join(names)}:\n    {note}")
        print(f"\nShort of target: {', '.join(short) or 'none'}.")
        print(f"Failed, or differing from a peer: {', '.join(wrong) or 'none'}.")
    return 1 if wrong else 0


def run_studies(studies: Sequence[Study], peer_fits: int) -> int:
    """Return an exit status: 1 if a study failed."""
    cores.pin(1)
    heading, status = "", 0
    for study in studies:
        if study.heading != heading:
            heading = study.heading
            print(f"\n{heading}")
        try:
            finding = study.run(peer_fits)
        except Exception as error:
            line, status = f"FAILED: {error!r}", 1
        else:
            line = finding.figures + (f"  SHORT: {', '.join(finding.short)}" * bool(finding.short))
        print(f"{study.name:<26}{line}", flush=True)
    return status
