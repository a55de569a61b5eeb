"""A study's report, with all that it takes to repeat it."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from casereel.phases import network, recipe
from casereel.phases.recipe import Recipe
from casereel.report import html
from casereel.study import findings, simulation
from casereel.study.design import Design
from casereel.study.running import digest


def render(design: Design, used: Recipe, found: Mapping[str, Any], *, is_shuffled: bool, command: str) -> str:
    template = html.environment(Path(__file__).with_name("templates")).get_template("study_report.html")
    videos = design.data.videos
    groups: dict[tuple[str, str], list[int]] = {}
    for video in videos:
        groups.setdefault((video.centre, video.procedure), []).append(len(video.features) * design.data.step_s)
    return template.render(
        style=html.STYLE.read_text("utf-8"),
        data=design.data,
        groups=sorted(groups.items()),
        fold_count=len(design.folds),
        fold_of={at: number for number, fold in enumerate(design.folds, 1) for at in fold},
        fit_count=len(design.fits()),
        levels=found,
        used=used,
        is_shuffled=is_shuffled,
        command=command,
        digest=digest(design),
        versions={name: version(name) for name in ("numpy", "scipy", "torch")},
        **{"network": network, "recipe": recipe, "simulation": simulation, "findings": findings},
    )
