"""What users write today: `ultralytics_predict.py MODEL.pt [OPTION=NUMBER...] VIDEO...`. It is given every core."""

import os
import sys

os.environ["OMP_NUM_THREADS"] = str(os.process_cpu_count())  # importing Ultralytics would set it to 1

import torch
from ultralytics import YOLO

model = YOLO(sys.argv[1])
model.add_callback("on_predict_start", lambda _: torch.set_num_threads(os.process_cpu_count()))
options = {name: int(value) for name, _, value in (word.partition("=") for word in sys.argv[2:]) if value}
boxes = 0
for video in sys.argv[2 + len(options) :]:
    for result in model.predict(video, stream=True, conf=0.05, verbose=False, **options):
        boxes += len(result.boxes)
print(boxes)
