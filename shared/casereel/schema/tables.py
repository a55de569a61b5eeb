"""The columns of the Parquet objects."""

import sys

import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


# For its first array, PyArrow imports pandas if that is installed, which takes longer than smoothing a 4-hour case.
# So the first array is made with pandas out of sight. PyArrow still imports it for `to_pandas`.
sys.meta_path.insert(0, _finder := _NoPandas())
try:
    pa.array([])
finally:
    sys.meta_path.remove(_finder)

_NAME = pa.dictionary(pa.int32(), pa.string())
KEYPOINT = pa.struct([("x", pa.float64()), ("y", pa.float64()), ("confidence", pa.float64())])

# An analysis is one recording's detections, on the recording's own clock. Lost frames have no row and no number.
ANALYSED_FRAMES = pa.schema(
    [("start_s", pa.float64()), ("end_s", pa.float64()), ("inferred", pa.bool_()), ("on_grid", pa.bool_())]
)
DETECTIONS = pa.schema(
    [
        ("frame_index", pa.int64()),
        ("time_s", pa.float64()),
        ("class_name", _NAME),
        *((name, pa.float64()) for name in ("confidence", "x1", "y1", "x2", "y2")),
        ("keypoints", pa.list_(KEYPOINT)),
    ]
)
# What the picture is like, on the grid and where the detector is unsure. The last number is its motion.
FEATURES = pa.schema([("frame_index", pa.int64()), ("values", pa.list_(pa.float16()))])

# What a backbone makes of about one frame a second.
IMAGE_FEATURES = pa.schema([("time_s", pa.float64()), ("values", pa.list_(pa.float16()))])

# A timeline is one case's labels, on the case's clock.
FRAMES = pa.schema(
    [
        ("frame_index", pa.int64()),
        ("time_s", pa.float64()),
        ("inferred", pa.bool_()),
        ("raw_label", _NAME),
        ("label", _NAME),
        ("confidence", pa.float64()),
        ("camera", _NAME),
        ("uncorrected_label", _NAME),
        ("reviewed", pa.bool_()),
    ]
)
BOUTS = pa.schema(
    [
        ("label", _NAME),
        ("start_s", pa.float64()),
        ("end_s", pa.float64()),
        ("swapped_from", _NAME),  # these two are null unless the bout is a swap
        ("gap_s", pa.float64()),
        ("camera", _NAME),
        ("corrected", pa.bool_()),
        ("reviewed", pa.bool_()),
    ]
)
# Where each class was: the grid frames in each cell of the picture, row by row.
HEAT = pa.schema([("class_name", pa.string()), ("cells", pa.list_(pa.int32()))])
