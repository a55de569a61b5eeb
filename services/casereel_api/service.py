"""What the routes share: connections to the store, caches, and who is calling."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Concatenate

from fastapi import Depends, HTTPException, Request, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from casereel.access.log import log
from casereel.access.tokens import Holder
from casereel.cohort.ledger import Ledger
from casereel.cohort.snapshot import Snapshot
from casereel.query.sandbox import Limits
from casereel.schema.errors import Outage
from casereel.store import audit
from casereel.store.store import Store
from casereel_api.queries import Queries
from casereel_api.receiving import Receiver
from casereel_api.scratch import Scratch

_MOST_ENCODERS = 8
_BEARER = HTTPBearer(auto_error=False)  # for the OpenAPI document: the gate has already checked the token


class Service:
    def __init__(self, folder: Path, limits: Limits) -> None:
        self.folder = folder
        self.ledger, self.receiver = Ledger(), Receiver(self.call)
        self.scratch, self.encoders = Scratch(folder), threading.BoundedSemaphore(_MOST_ENCODERS)
        self.queries = Queries(folder, limits, self.scratch)
        # Short sums run quicker one after another than in threads that fight over the interpreter.
        self.summing = threading.Lock()
        self._own = threading.local()
        self._auditing = threading.Lock()  # threads that met in SQLite's lock would sleep for milliseconds

    @property
    def store(self) -> Store:
        """This thread's."""
        if not hasattr(self._own, "store"):
            self._own.store = Store(self.folder)
        store: Store = self._own.store
        return store

    def cases(self) -> Snapshot:
        return self.ledger.current(self.store)

    async def call[**P, T](
        self, function: Callable[Concatenate[Store, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a function of the store from the event loop."""
        return await run_in_threadpool(lambda: function(self.store, *args, **kwargs))

    def audit(self, who: Holder, action: str, *, case_key: str | None = None, detail: str | None = None) -> None:
        """On a full disk the entry goes to the log instead, without its detail, and reading goes on."""
        try:
            with self._auditing, self.store.unsynced():
                audit.record(self.store, who.name, action, case_key=case_key, detail=detail)
        except Outage:
            log("audit", who=who.name, action=action, case=case_key)

    def audit_query(self, who: Holder, name: str, options: BaseModel) -> None:
        self.audit(who, "query", detail=f"{name} {options.model_dump_json(exclude_defaults=True)}")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _holding(role: str | None) -> Any:
    async def holder(request: Request, _: Annotated[object, Security(_BEARER)]) -> Holder:
        caller: Holder = request.state.holder
        if role and role not in caller.roles:
            raise HTTPException(403, f"This takes the role {role}, which the token {caller.name} lacks.")
        return caller

    return Depends(holder)


Shared = Annotated[Service, Depends(_service)]
Anyone = Annotated[Holder, _holding(None)]
Uploader = Annotated[Holder, _holding("uploader")]
Analyst = Annotated[Holder, _holding("analyst")]
Reviewer = Annotated[Holder, _holding("reviewer")]
Admin = Annotated[Holder, _holding("admin")]
