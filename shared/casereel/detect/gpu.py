"""The GPU engine: torch, in batches gathered from any number of decoding threads. It runs on a CPU device too."""

import queue
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import numpy as np
import torch

from casereel.detect.decode import KEPT_LOGIT, Candidates
from casereel.detect.network import Network
from casereel.schema.boxes import Picture

# Every batch is padded to this size. cuDNN picks its arithmetic by shape, so results would otherwise depend on timing.
BATCH = 8
_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

type _Request = tuple[Picture, float, Future[list[Candidates]]]


class GpuEngine:
    def __init__(self, network: Network, device: str, precision: str) -> None:
        torch.backends.cudnn.allow_tf32 = False  # FP32 means FP32
        self._device, self._type = torch.device(device), _TYPES[precision]
        modules = torch.nn.ModuleList([network.trunk, *network.geometry])
        self._trunk, *self._geometry = modules.to(self._device, self._type)
        self._waiting: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._turn = threading.Lock()

    def candidates(self, canvas: Picture, min_logit: float) -> list[Candidates]:
        """Whichever thread gets the device runs a batch for all that are waiting."""
        answer: Future[list[Candidates]] = Future()
        self._waiting.put((canvas, min_logit, answer))
        while not answer.done():
            with self._turn:
                if not answer.done():
                    self._serve()
        return answer.result()

    def batch_time_s(self, canvas: Picture) -> float:
        times_s = []
        for _ in range(5):
            started = time.perf_counter()
            self._infer([canvas] * BATCH, KEPT_LOGIT)
            times_s.append(time.perf_counter() - started)
        return min(times_s)

    def _serve(self) -> None:
        alike: dict[tuple[tuple[int, ...], float], list[_Request]] = {}
        with suppress(queue.Empty):
            for _ in range(BATCH):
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
        batch = torch.zeros((BATCH, *canvases[0].shape), dtype=torch.uint8, device=self._device)
        batch[: len(canvases)] = torch.from_numpy(np.stack(canvases)).to(self._device)
        outputs = self._trunk(batch.to(self._type))
        found: list[list[Candidates]] = [[] for _ in canvases]
        for level, branch in enumerate(self._geometry):
            scores = outputs[level][: len(canvases)].float()
            hits = (scores.amax(dim=3) > min_logit).nonzero()
            if not len(hits):
                continue
            at = hits.unbind(dim=1)
            shapes = branch(outputs[len(self._geometry) + level])[at].float()
            where, logits, geometry = (tensor.cpu().numpy() for tensor in (hits, scores[at], shapes))
            for picture in np.unique(where[:, 0]):
                own = where[:, 0] == picture
                found[picture].append(
                    Candidates(level=level, cells=where[own, 1:], logits=logits[own], geometry=geometry[own])
                )
        return found
