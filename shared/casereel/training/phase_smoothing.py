"""Fitting the decoder on some videos' files of phases, and writing other videos' files again with it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from casereel.cases.phase_files import PhaseFile, rewritten
from casereel.cases.phase_pairs import Names, Videos
from casereel.phases import decoding
from casereel.schema.errors import CasereelError, UsageError, naming
from casereel.schema.names import plain
from casereel.schema.workflow import Workflow
from casereel.store.drafts import drafting


def smooth(
    videos: Videos,
    pairs: Mapping[str, tuple[PhaseFile, PhaseFile]],
    workflow: Workflow | None,
    out: Path,
    note: Callable[[str], None],
) -> list[dict[str, Any]]:
    """Nothing is written until every file has been read."""
    for video in sorted(videos.keys() & pairs.keys()):
        raise CasereelError(f"{videos[video].path}: {video} is also among the videos to fit on. Keep it on one side.")
    for file in (own for own in videos.values() if own.video):
        raise CasereelError(f"{file.path}: it holds several videos. To smooth them, give each a file of its own.")
    truth, predicted = [own for own, _ in pairs.values()], [*videos.values(), *(own for _, own in pairs.values())]
    if out.resolve() in {own.path.parent for own in (*truth, *predicted)}:
        raise UsageError(f"{out}: it holds files that are read. Give --out a folder of its own.")
    names = Names.of(truth, predicted, workflow)
    found = {video: names.at(file, file.times_s) for video, file in videos.items()}
    examples = [
        decoding.Example(true=true, found=said, step_s=step_s)
        for true, said, step_s in (names.both(*pair) for pair in pairs.values())
    ]
    decoder, accuracy = decoding.fit(examples, len(names.names))
    if accuracy is not None:
        before = np.mean([(own.true == own.found)[own.true >= 0].mean() for own in examples])
        note(f"On {len(examples)} videos, held out in turn, accuracy goes from {before:.3f} to {accuracy:.3f}.")
    spelt, rows = _spellings(names, predicted), []
    with naming(out):
        out.mkdir(parents=True, exist_ok=True)
    for video, file in videos.items():
        labels = decoder.decode(found[video], file.step_s)
        with drafting(out / file.path.name) as draft:
            numbers = {name: at for at, name in enumerate(spelt)}
            draft.write_bytes(rewritten(file, [spelt[own] for own in labels.tolist()], numbers))
        counts = [1 + int(np.count_nonzero(np.diff(own))) for own in (found[video], labels)]
        changed_pct = round(100 * float((labels != found[video]).mean()), 1)
        rows.append({"video": video, "segments_before": counts[0], "segments": counts[1], "changed_pct": changed_pct})
    return rows


def _spellings(names: Names, files: list[PhaseFile]) -> list[str]:
    """Each name as the model spells it, which may be by number."""
    used = {names.places.get(plain(label)): label for file in files[::-1] for label in file.labels}
    are_numbers = all(label.isdecimal() for label in used.values())
    return [
        used.get(at) or (str(at) if are_numbers and not name.isdecimal() else name)
        for at, name in enumerate(names.names)
    ]
