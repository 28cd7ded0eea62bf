"""Mapping a finite sequence, and the files that it leaves."""

import json
import logging
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from magic_moments_ros.cli.console import progress, show
from magic_moments_ros.cli.viewer import Viewer
from magic_moments_ros.core.frame import Frame
from magic_moments_ros.errors import InputError
from magic_moments_ros.evaluation.holdout import evaluate_holdout, holdout_lines
from magic_moments_ros.evaluation.page import Chart
from magic_moments_ros.evaluation.report import MAX_FRAMES, report_page
from magic_moments_ros.io.assembly import FrameAssembler
from magic_moments_ros.io.map_files import save_map, unused_name
from magic_moments_ros.mapping import Mapper, SplatMap

_log = logging.getLogger(__name__)


def map_frames(
    mapper: Mapper,
    frames: Iterable[Frame],
    total: int,
    observers: Sequence[Callable[[Mapper], None]] = (),
) -> tuple[SplatMap, dict[str, Any]]:
    """The finished map, and its figures. After Ctrl-C it is the map so far.

    Each observer is called after every frame and every step of refinement, off the clock.
    """
    started, count, interrupted = time.perf_counter(), 0, False
    given_up: list[str] = []
    mapper.on_shrinkage = lambda shrinkage: given_up.append(str(shrinkage))
    try:
        for frame in progress(frames, "Mapping", total):
            mapper.add_frame(frame)
            count += 1
            started += _notify(observers, mapper)
        for _ in progress(range(mapper.steps_owed), "Refining"):
            mapper.refine()
            started += _notify(observers, mapper)
    except KeyboardInterrupt:
        interrupted = True
    splat_map = mapper.snapshot()
    if not len(splat_map.gaussians):
        if interrupted:
            raise KeyboardInterrupt
        raise InputError(
            f"none of the {count} frames mapped has a depth reading, so there is no map"
        )
    return splat_map, {
        "frames_mapped": count,
        "steps": mapper.steps,
        "gaussians": len(splat_map.gaussians),
        "keyframes": len(splat_map.keyframes),
        "device": str(mapper.device),
        **({"given_up": "; ".join(given_up)} if given_up else {}),
        "seconds": round(time.perf_counter() - started, 2),
        "interrupted": interrupted,
    }


def _notify(observers: Sequence[Callable[[Mapper], None]], mapper: Mapper) -> float:
    """The seconds that it took."""
    started = time.perf_counter()
    for observe in observers:
        observe(mapper)
    return time.perf_counter() - started


def input_figures(assembler: FrameAssembler) -> dict[str, Any]:
    """It also warns of whatever was dropped."""
    tally = assembler.tally
    if tally.dropped:
        _log.warning("of %d images, %s", tally.received, tally.summary())
    if problem := assembler.labels.problem():
        _log.warning(problem)
    return {"frames_dropped": tally.dropped, "frames_labelled": assembler.labels.paired}


def conclude(
    arguments: Namespace,
    viewer: Viewer,
    splat_map: SplatMap,
    report: dict[str, Any],
    held_out: tuple[Callable[[int], Iterable[Frame]], int],  # every nth frame, and their number
) -> int:
    """Save the map, score it, and report. It gives the exit status."""
    viewer.show_map(splat_map)
    path, (frames, count) = arguments.out / "map.ply", held_out
    # Half a run must not replace a whole one.
    report["map"] = str(save_map(splat_map, unused_name(path) if report["interrupted"] else path))
    if not report["interrupted"]:
        if count or arguments.holdout:
            scored = progress(frames(1), "Scoring", count)
            report["holdout"] = evaluate_holdout(splat_map.gaussians, scored)
        shown = list(frames(1 + count // MAX_FRAMES)) if count else []
        write_report(arguments.out, report, splat_map, shown)
    show(report, summary(report), arguments.json)
    if report["interrupted"]:
        return 130
    viewer.wait()
    return 0


def write_report(
    folder: Path,
    report: dict[str, Any],
    splat_map: SplatMap,
    held_out: Sequence[Frame] = (),
    charts: Iterable[Chart] = (),
) -> None:
    """report.json and report.html. `report` gains the page's path."""
    report["page"] = str((folder / "report.html").resolve())
    (folder / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    report_page(splat_map, held_out, report, charts).write(folder / "report.html")


def summary(report: dict[str, Any]) -> str:
    lines = [
        f"Mapped {report['frames_mapped']} frames into {report['gaussians']} Gaussians "
        f"in {report['seconds']:.1f} s on {report['device']}: {report['map']}"
    ]
    if "holdout" in report:
        lines += holdout_lines(report["holdout"])
    if "chosen" in report:
        lines.append(f"Chosen, in order: {' '.join(map(str, report['chosen']))}")
    if "page" in report:
        lines.append(f"Report: {report['page']}")
    return "\n".join(lines)
