"""Running a model on cases without changing their results: to audit it, or as a fallback."""

import json
from collections.abc import Sequence
from dataclasses import replace

from casereel.cases import catalog
from casereel.pipeline.analysis import is_published
from casereel.pipeline.backend import Chooser, Wish
from casereel.pipeline.detection import Job, detect
from casereel.pipeline.executor import Executor
from casereel.pipeline.listener import Listener
from casereel.pipeline.method import Method
from casereel.pipeline.models import Model
from casereel.pipeline.source import Source
from casereel.schema.errors import CasereelError, about
from casereel.store.store import Store


def detect_beside(
    store: Store, model: Model, method: Method, case_keys: Sequence[str], executor: Executor, listener: Listener
) -> Method:
    """Returns the method with its back end, which finds the analyses."""
    footage_s = {
        Source.of(store, row): row["duration_s"]
        for key in case_keys
        for row in catalog.members(store, key)
        if not row["error"]
    }
    wish = Wish(precision="fp32")
    chooser = Chooser(store=store, executor=executor, listener=listener, wish=wish, method=method, footage_s=footage_s)
    method = replace(method, backend=chooser.choose(None)[0])
    facts: dict[str, object] = {"model": model.name, "classes": json.dumps(model.card.classes)}
    waiting = [source for source in footage_s if not is_published(store, method.key(source.recording_id))]
    for job in detect(store, [Job(source=own, method=method, facts=facts) for own in waiting], executor, listener):
        if job.error:
            raise CasereelError(about(job.source.file.path, job.error))
    return method
