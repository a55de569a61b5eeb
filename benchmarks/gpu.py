"""The GPU path beside Ultralytics on the same card: `gpu.py [MINUTES]`. Run nothing beside it.

Without the real recordings, it takes a made-up video and a YOLOv8n with random weights. Those take as long on every
frame, but skip more frames than real ones would, so the default run is left out.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from casereel.detect import nvidia
from casereel.doctor.tasks import write_model, write_video
from harness import MODEL, WORK, casereel, composed, fresh, joined, measure, sql, table

PREDICT = Path(__file__).parent / "peers" / "ultralytics_predict.py"
IS_REAL = MODEL.exists()
TUNED = ("batch=16", "quantize=16")
SETTINGS = ({}, {"CASEREEL_GPU_WORKERS": "4"}, {"CASEREEL_NVDEC": "0.5"}, {"CASEREEL_NVDEC": "1"})
SETTINGS += (SETTINGS[1] | SETTINGS[2],)


def inputs() -> tuple[Path, Path]:
    """The model, and a minute of 1080p."""
    if IS_REAL:
        return MODEL, composed("minute")
    write_model(model := WORK / "random.pt")
    write_video(video := WORK / "made-up.mp4", 60)
    return model, video


def compare(minutes: int) -> None:
    (model, minute), rows, reference = inputs(), [], []
    video, precision = joined(minute, minutes), () if IS_REAL else ("--precision", "fp16")

    def note(name: str, seconds: float, same: float | None = None) -> None:
        rows.append((name, round(seconds, 1), round(len(reference) / seconds), same))
        print(*rows[-1], sep=" | ", flush=True)

    for settings in SETTINGS:
        with patch.dict(os.environ, settings):
            line = "--model", model, "--device", "cuda", *precision
            casereel(primed := fresh("gpu-primed"), "run", joined(minute, 1, 20), *line)  # converts, and tries the card
            for options in (("--every-frame",), ())[: 1 + IS_REAL]:
                seconds = casereel(store := fresh("gpu-timed", primed), "run", video, *line, *options).seconds
                query = f"SELECT list(label ORDER BY frame_index) AS labels FROM frames WHERE case_id = '{video.stem}'"
                labels = sql(store, query)[0]["labels"]
                reference = reference or labels
                same = sum(ours == theirs for ours, theirs in zip(labels, reference, strict=True))
                name = " ".join([*(f"{key}={value}" for key, value in settings.items()), "casereel", *options])
                note(name, seconds, round(100 * same / len(labels), 2))
    for name, options, videos in (
        ("as it comes", (), [video]),
        ("tuned", TUNED, [video]),
        ("tuned, a process for each minute", TUNED, [minute] * minutes),
    ):
        with ThreadPoolExecutor(len(videos)) as pool:
            runs = [pool.submit(measure, sys.executable, PREDICT, model, *options, own) for own in videos]
        note(f"Ultralytics predict, {name}", max(run.result().seconds for run in runs))
    table(
        f"{minutes} minutes of {'composed' if IS_REAL else 'made-up'} 1080p: {len(reference):,} frames",
        ("command", "seconds", "frames a second", "same label as the first row, %"),
        rows,
    )


if __name__ == "__main__":
    if not nvidia.first_card():
        sys.exit("No NVIDIA card was found. `nvidia-smi` must list one.")
    compare(int(sys.argv[1]) if sys.argv[1:] else 10)
