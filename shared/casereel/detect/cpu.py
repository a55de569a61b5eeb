"""The CPU engine: OpenVINO. Each caller's picture stays on one thread, so its boxes do not depend on the cores."""

import io
import platform
import threading
import zipfile
from functools import cache, lru_cache

import numpy as np
import openvino as ov

from casereel.detect.decode import Candidates
from casereel.schema.boxes import Ints, Picture, Singles

# Without a hint, OpenVINO uses BF16 wherever the CPU has it.
_HINTS = {"fp32": "f32", "bf16": "bf16", "fp16": "f16", "int8": "f32"}
_KEPT_SHAPES = 2
_TILE_CELLS = 6  # an object's candidates cluster within about this many cells


@cache
def core() -> ov.Core:
    # The bindings set NumPy up on first use, and two threads that meet there wait for each other for ever.
    ov.Tensor(ov.Type.u8, [1]).data.fill(0)
    return ov.Core()


def precisions() -> list[str]:
    """What this CPU computes natively."""
    native = {name.lower() for name in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")}
    if platform.machine().lower() not in ("x86_64", "amd64"):
        native.discard("int8")  # elsewhere OpenVINO simulates it, more slowly than FP32
    return [name for name in _HINTS if name in native]


def read_parts(converted: bytes) -> list[ov.Model]:
    """The trunk, then each level's geometry."""
    with zipfile.ZipFile(io.BytesIO(converted)) as archive:
        return [
            core().read_model(archive.read(f"{number}.xml"), archive.read(f"{number}.bin"))
            for number in range(len(archive.namelist()) // 2)
        ]


class CpuEngine:
    def __init__(self, converted: bytes, precision: str, reach: int) -> None:
        self._parts = read_parts(converted)
        self._reach = reach
        self._config = {
            "INFERENCE_PRECISION_HINT": _HINTS[precision],
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,  # or every worker would pin itself to the first core
        }
        self._own = threading.local()

    def candidates(self, canvas: Picture, min_logit: float) -> list[Candidates]:
        outputs = self._run(0, canvas)
        levels, found = len(self._parts) - 1, []
        for level, logits in enumerate(outputs[:levels]):
            hits = np.flatnonzero(logits > min_logit)
            if len(hits):
                at = np.divmod(np.unique(hits // logits.shape[2]), logits.shape[1])
                cells = np.transpose(at)
                geometry = self._geometry(level, outputs[levels + level], cells)
                found.append(Candidates(level=level, cells=cells, logits=logits[at], geometry=geometry))
        return found

    def _geometry(self, level: int, features: Singles, cells: Ints) -> Singles:
        """Run the level's branches on tiles around `cells`. A tile is exact except within reach of a cut edge."""
        extent = np.array(features.shape[:2])
        size = np.minimum(_TILE_CELLS + 2 * self._reach, extent)
        rows: dict[int, Singles] = {}
        todo = np.arange(len(cells))
        while len(todo):
            low = np.clip(cells[todo[0]] - self._reach - (0, _TILE_CELLS // 2), 0, extent - size)
            high = low + size
            exact_from = np.where(low > 0, low + self._reach, 0)
            exact_to = np.where(high < extent, high - self._reach, extent)
            inside = ((cells[todo] >= exact_from) & (cells[todo] < exact_to)).all(axis=1)
            (tile,) = self._run(1 + level, features[low[0] : high[0], low[1] : high[1]])
            rows.update(zip(todo[inside], tile[*(cells[todo[inside]] - low).T], strict=True))
            todo = todo[~inside]
        return np.array([rows[number] for number in range(len(cells))])

    def _run(self, part: int, values: Picture | Singles) -> list[Singles]:
        """The outputs are views, good until this part runs again."""
        if not hasattr(self._own, "request"):
            # Compiling takes as long as a short chunk, and a worker of the service takes turns between cases.
            self._own.request = lru_cache(_KEPT_SHAPES * len(self._parts))(self._compile)
        request = self._own.request(part, values.shape)
        request.get_input_tensor().data[0] = values
        return [output[0] for output in request.infer(share_outputs=True).to_tuple()]

    def _compile(self, part: int, shape: tuple[int, ...]) -> ov.InferRequest:
        model = self._parts[part].clone()
        model.reshape([1, *shape])
        return core().compile_model(model, "CPU", self._config).create_infer_request()
