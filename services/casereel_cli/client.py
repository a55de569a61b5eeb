"""Talking to the service. It follows no redirect and uses no proxy, so a token goes only to the address given."""

import http.client
import json
import os
import shutil
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

from casereel.schema.errors import CasereelError, NoSpace, NotFound, Outage, UsageError

type Send = Callable[[http.client.HTTPConnection], None]
_SILENCE_S, _STARTING_S = 300, 5


class OutOfStep(CasereelError):
    """The service has other bytes of an upload than the client thought."""


class Client:
    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self._parts = parts = urlsplit(url if "://" in url else f"http://{url}")
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or not url.isascii() or " " in url or not url.isprintable():
            raise UsageError(f"{url}: give the service's address, such as http://127.0.0.1:8000.")
        self._token = os.environ.get("CASEREEL_TOKEN", "").strip()
        if not self._token or not self._token.isascii() or not self._token.isprintable():
            raise UsageError("CASEREEL_TOKEN: set it to your token. An admin makes one with `casereel token create`.")

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self._json(method, path, body) as answer:
            return json.loads(answer.read() or "null")

    def copy(self, method: str, path: str, body: object, out: BinaryIO, *, silence_s: float = _SILENCE_S) -> None:
        with self._json(method, path, body, silence_s) as answer:
            shutil.copyfileobj(answer, _Reporting(out))
            if answer.length:
                raise http.client.IncompleteRead(b"")

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        send: Send | bytes = b"",
        *,
        silence_s: float = _SILENCE_S,
    ) -> Iterator[http.client.HTTPResponse]:
        """With a function to send the body, `headers` gives its length."""
        headers = {"Authorization": f"Bearer {self._token}", **headers}
        connection = self._connect(silence_s)
        try:
            _await_listener(connection)
            connection.request(method, self._parts.path.rstrip("/") + path, None if callable(send) else send, headers)
            try:
                if callable(send):
                    send(connection)
            except BrokenPipeError, ConnectionResetError:
                pass  # its answer may say why
            answer = connection.getresponse()
            if answer.status >= 300:
                raise self._refusal(answer)
            yield answer
        except ssl.SSLCertVerificationError as error:
            advice = "Set SSL_CERT_FILE to the certificate of the authority that signed it."
            raise UsageError(f"{self.url}: its certificate is not trusted: {error.verify_message}. {advice}") from None
        except json.JSONDecodeError:
            raise UsageError(f"{self.url}: this is not a casereel service.") from None
        except _OutputError as error:
            raise error.args[0] from None
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "strerror", None) or "the connection broke off"
            raise Outage(f"{self.url}: cannot reach the service: {reason}.") from None
        finally:
            connection.close()

    def _json(self, method: str, path: str, body: object, silence_s: float = _SILENCE_S) -> Any:
        content = b"" if body is None else json.dumps(body).encode()
        return self.request(method, path, {"Content-Type": "application/json"}, content, silence_s=silence_s)

    def _connect(self, silence_s: float) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if self._parts.scheme == "https" else http.client.HTTPConnection
        return kind(str(self._parts.hostname), self._parts.port, timeout=silence_s)

    def _refusal(self, answer: http.client.HTTPResponse) -> CasereelError:
        try:
            detail = str(json.loads(answer.read(1 << 16))["detail"])
        except ValueError, KeyError, TypeError:
            detail = f"{self.url}: the answer was {answer.status} {answer.reason}."
        if (answer.status, detail) == (404, "Not Found"):
            detail = f"{self.url}: no casereel service is at this path. Give its address alone."
        kinds = {404: NotFound, 409: OutOfStep, 460: OutOfStep, 422: CasereelError, 429: Outage, 507: NoSpace}
        kind = kinds.get(answer.status, Outage if answer.status >= 500 else UsageError)
        return kind(f"CASEREEL_TOKEN: {detail}" if answer.status == 401 else detail)


def _await_listener(connection: http.client.HTTPConnection) -> None:
    """A service that was started on the line before needs a moment."""
    deadline = time.monotonic() + _STARTING_S
    while True:
        try:
            return connection.connect()
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def step(name: str) -> str:
    """A user's text as one step of a path."""
    return quote(name, safe="", errors="replace") or "%20"


class _OutputError(Exception):
    """Keeps a full disk or a closed pipe from being taken for the network."""


class _Reporting:
    def __init__(self, out: BinaryIO) -> None:
        self._out = out

    def write(self, data: bytes) -> None:
        try:
            self._out.write(data)
        except OSError as error:
            raise _OutputError(error) from None
