"""The peers' model: `export_int8.py MODEL.pt OUT.xml VIDEO`. The whole network in INT8, taking bytes, channels last."""

import sys
from itertools import islice

import av
import nncf
import openvino as ov
import torch
from inference import canvas_of
from openvino.preprocess import PrePostProcessor
from ultralytics import YOLO

weights, out, video = sys.argv[1:]
network = YOLO(weights).model.float().fuse(verbose=False).eval()
network.model[-1].export = True
with av.open(video) as container:
    canvases = [canvas_of(frame) for frame in islice(container.decode(video=0), 0, 800, 8)]
example = torch.zeros(1, 3, *canvases[0].shape[1:3])
network(example)
model = ov.convert_model(torch.export.export(network, (example,)))
model.reshape(list(example.shape))

# The head's box arithmetic stays in floating point, as in Ultralytics' own export.
order = model.get_ordered_ops()
decoding = order[next(place for place, node in enumerate(order) if node.get_type_name() == "Softmax") :]
after_softmax = {decoding[0].get_friendly_name()}
for node in decoding[1:]:
    if any(value.get_node().get_friendly_name() in after_softmax for value in node.input_values()):
        after_softmax.add(node.get_friendly_name())
model = nncf.quantize(
    model,
    nncf.Dataset(canvases, lambda canvas: canvas.transpose(0, 3, 1, 2).astype("float32") / 255),
    preset=nncf.QuantizationPreset.MIXED,
    subset_size=len(canvases),
    ignored_scope=nncf.IgnoredScope(names=sorted(after_softmax), validate=False),
)
steps = PrePostProcessor(model)
steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
steps.input().model().set_layout(ov.Layout("NCHW"))
steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255)
ov.save_model(steps.build(), out, compress_to_fp16=False)
