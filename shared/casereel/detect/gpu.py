"""The GPU engine: torch, in batches gathered from any number of decoding threads. It runs on a CPU device too."""

import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn

from casereel.detect.card import ModelCard
from casereel.detect.decode import KEPT_LOGIT, Candidates
from casereel.detect.network import Network
from casereel.schema.boxes import Picture
from casereel.schema.errors import Fault

# Every batch is padded to this size. cuDNN picks its arithmetic by shape, so results would otherwise depend on timing.
BATCH = 8
_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

type _Request = tuple[Picture, float, Future[list[Candidates]]]


class GpuEngine:
    def __init__(self, network: Network, device: str, precision: str, *, suppresses: bool = False) -> None:
        torch.backends.cudnn.allow_tf32 = False  # FP32 means FP32
        modules = nn.ModuleList([network.trunk, *network.geometry]).to(device, _TYPES[precision])
        modules.to(memory_format=torch.channels_last)
        self._batch_for = lru_cache(2)(partial(_Batch, modules, network.card, suppresses and network.card.suppresses))
        self._size = BATCH
        self._waiting: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._device_thread = ThreadPoolExecutor(1)

    def candidates(self, canvas: Picture, min_logit: float) -> list[Candidates]:
        answer: Future[list[Candidates]] = Future()
        self._waiting.put((canvas, min_logit, answer))
        self._device_thread.submit(self._serve)
        return answer.result()

    def batch_time_s(self, canvas: Picture) -> float:
        times_s = []
        for _ in range(5):
            started = time.perf_counter()
            self._device_thread.submit(self._infer, [canvas] * BATCH, KEPT_LOGIT).result()
            times_s.append(time.perf_counter() - started)
        return min(times_s)

    def _serve(self) -> None:
        """One batch, for whoever is waiting by now."""
        alike: dict[tuple[tuple[int, ...], float], list[_Request]] = {}
        with suppress(queue.Empty):
            for _ in range(self._size):
                request = self._waiting.get_nowait()
                alike.setdefault((request[0].shape, request[1]), []).append(request)
        for (_, min_logit), requests in alike.items():
            try:
                results = self._infer([canvas for canvas, _, _ in requests], min_logit)
            except Exception as error:
                for _, _, answer in requests:
                    answer.set_exception(error)
            else:
                for (_, _, answer), result in zip(requests, results, strict=True):
                    answer.set_result(result)

    @torch.inference_mode()
    def _infer(self, canvases: list[Picture], min_logit: float) -> list[list[Candidates]]:
        """Running out of memory halves the batch, for as long as the worker lasts."""
        while True:
            with suppress(torch.OutOfMemoryError):
                shape, parts = canvases[0].shape, batched(canvases, self._size, strict=False)
                return [own for part in parts for own in self._batch_for(self._size, shape).infer(part, min_logit)]
            if self._size == 1:
                raise Fault("the GPU has no memory for even one picture. Stop what else uses it, or give --device cpu.")
            self._size //= 2
            self._batch_for.cache_clear()
            torch.cuda.empty_cache()


class _Batch:
    """Buffers for canvases of one shape, and the network's pass over them."""

    def __init__(
        self, modules: nn.ModuleList, card: ModelCard, suppresses: bool, size: int, shape: tuple[int, ...]
    ) -> None:
        self._card, self._class_count, self._suppresses = card, len(card.classes), suppresses
        weight = next(modules.parameters())
        self._staged = torch.zeros((size, *shape), dtype=torch.uint8, pin_memory=weight.is_cuda)
        forward = partial(_forward, modules, self._class_count, self._staged)
        self._forward = _recorded(forward) if weight.is_cuda else forward

    def infer(self, canvases: Sequence[Picture], min_logit: float) -> list[list[Candidates]]:
        np.stack(canvases, out=self._staged.numpy()[: len(canvases)])
        best, rows = self._forward()
        rows = rows[: len(canvases)][best[: len(canvases)] > min_logit]
        if self._suppresses and min_logit > -np.inf:  # a trial asks for every cell
            from casereel.detect.suppress import survivors  # torchvision is slow to load

            rows = survivors(rows, self._card)
        hits = rows.cpu().numpy()
        found: list[list[Candidates]] = [[] for _ in canvases]
        starts = np.flatnonzero(np.diff(hits[:, :2], axis=0, prepend=-1).any(axis=1))
        for own in np.split(hits, starts)[1:]:
            logits, geometry = own[:, 4 : 4 + self._class_count], own[:, 4 + self._class_count :]
            found[int(own[0, 0])].append(
                Candidates(level=int(own[0, 1]), cells=own[:, 2:4].astype(np.int64), logits=logits, geometry=geometry)
            )
        return found


def _forward(modules: nn.ModuleList, class_count: int, staged: Tensor) -> tuple[Tensor, Tensor]:
    """For each picture and cell: its best logit, and a row of picture, level, row, column, logits and geometry."""
    trunk, *geometry = modules
    weight = next(trunk.parameters())
    outputs = trunk(staged.to(weight.device, non_blocking=True).to(weight.dtype))
    levels = []
    for level, (logits, features) in enumerate(zip(outputs, outputs[len(geometry) :], strict=False)):
        pictures, rows, columns = (torch.arange(size, device=weight.device) for size in logits.shape[:3])
        at = torch.meshgrid(pictures, rows, columns, indexing="ij")
        place = torch.stack([at[0], torch.full_like(at[0], level), *at[1:]], dim=3)
        levels.append(torch.cat([part.float() for part in (place, logits, geometry[level](features))], 3).flatten(1, 2))
    table = torch.cat(levels, dim=1)
    return table[..., 4 : 4 + class_count].amax(dim=2), table


def _recorded[T](forward: Callable[[], T]) -> Callable[[], T]:
    """A CUDA graph. Run call by call, the pass would wait for the decoding threads' GIL after each of its layers."""
    with torch.cuda.stream(torch.cuda.Stream()):
        forward()  # cuDNN chooses and loads its kernels, which it cannot do while recording
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs = forward()

    def replay() -> T:
        graph.replay()
        return outputs

    return replay
