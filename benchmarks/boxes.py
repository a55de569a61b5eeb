"""Our boxes against Ultralytics' own, on every frame of the clips: the same class, at IoU 0.9."""

import numpy as np
import torch
from torchvision.ops import box_iou

from harness import CLIPS, MODEL, WORK, casereel, sql, table


def main() -> None:
    from ultralytics import YOLO  # after casereel, which switches its telemetry off

    casereel(store := WORK / "every-frame", "run", *CLIPS, "--model", MODEL, "--every-frame", "--precision", "fp32")
    model = YOLO(MODEL)
    index = {name: number for number, name in model.names.items()}
    counts = np.zeros((2, 2), int)
    for clip in CLIPS:
        ours: dict[int, list[list[float]]] = {}
        for row in sql(store, f"FROM detections WHERE case_id = '{clip.stem}'"):
            box = [row[name] for name in ("x1", "y1", "x2", "y2", "confidence")] + [index[row["class_name"]]]
            ours.setdefault(row["frame_index"], []).append(box)
        for frame, result in enumerate(model.predict(clip, stream=True, conf=0.05, verbose=False)):
            sides = result.boxes.data, torch.tensor(ours.get(frame, [])).reshape(-1, 6)
            for count, one, other in zip(counts, sides, sides[::-1], strict=True):
                one = one[one[:, 4] > 0.3]
                alike = (box_iou(one[:, :4], other[:, :4]) >= 0.9) & (one[:, 5:] == other[:, 5])
                count += len(one), int(alike.any(dim=1).sum())
    names = ("Ultralytics', found in ours", "ours, found in Ultralytics'")
    rows = [(name, int(total), round(100 * hits / total, 2)) for name, (total, hits) in zip(names, counts, strict=True)]
    table("Boxes over confidence 0.3", ("boxes", "count", "matched %"), rows)


if __name__ == "__main__":
    main()
