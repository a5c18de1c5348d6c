"""HTTP that never keeps its caller past a deadline, whatever the other end does."""

import queue
import threading
import time
from collections.abc import Generator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

_MAX_REQUESTS = 32
_MAX_ANSWER_BYTES = 8_000_000
_HINTS = {
    401: "check EDGE_INTERPRET_CLOUD_KEY",
    403: "check EDGE_INTERPRET_CLOUD_KEY",
    404: "the address should end in /v1, and --cloud-model should name one of its models",
}


class CloudError(Exception):
    """Its message holds nothing that the endpoint wrote, which might echo the key or the speech."""

    def __init__(self, message: str, status: int = 0, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.status, self.retry_after_s = status, retry_after_s


class Transport:
    def __init__(self, base_url: str, key: str) -> None:
        import requests
        from requests.adapters import HTTPAdapter

        self._base, mark, query = base_url.partition("?")
        self._query = mark + query
        self._session = requests.Session()
        self._session.mount(self._base, HTTPAdapter(pool_maxsize=_MAX_REQUESTS))

        def sign(request: Any) -> Any:
            request.headers.update({"Authorization": f"Bearer {key}"} if key else {})
            return request

        self._session.auth = sign  # set even with no key, or a password from ~/.netrc would be sent
        self._slots = threading.Semaphore(_MAX_REQUESTS)

    def close(self) -> None:
        self._session.close()

    def request(
        self, path: str, until_s: float, *, per_piece: bool = False, **body: Any
    ) -> Generator[bytes, None, None]:
        """The answer as it arrives. All of it is due by `until_s`; or, `per_piece`, each piece has that long."""
        wait_s = until_s - time.monotonic()
        if wait_s <= 0 or not self._slots.acquire(blocking=False):
            raise CloudError("it did not answer in time")
        pieces: queue.SimpleQueue[bytes | CloudError] = queue.SimpleQueue()
        abandoned = threading.Event()
        arguments = (path, wait_s, body, pieces, abandoned)
        threading.Thread(target=self._fetch, args=arguments, name="edge-cloud", daemon=True).start()
        try:
            while piece := pieces.get(timeout=wait_s if per_piece else max(0.0, until_s - time.monotonic())):
                if isinstance(piece, CloudError):
                    raise piece
                yield piece
        except queue.Empty:
            raise CloudError("it did not answer in time") from None
        finally:
            abandoned.set()

    def _fetch(
        self,
        path: str,
        wait_s: float,
        body: Mapping[str, Any],
        pieces: "queue.SimpleQueue[bytes | CloudError]",
        abandoned: threading.Event,
    ) -> None:
        method, url, size = "POST" if body else "GET", f"{self._base.rstrip('/')}/{path}{self._query}", 0
        try:
            # A redirect would send the speech to an address that the user did not name.
            options = {"stream": True, "timeout": wait_s + 0.1, "allow_redirects": False, **body}
            with self._session.request(method, url, **options) as response:
                if (status := response.status_code) != 200:
                    hint = f" ({_HINTS[status]})" if status in _HINTS else ""
                    raise CloudError(f"it answered {status}{hint}", status, retry_after_s(response.headers))
                while not abandoned.is_set() and (piece := response.raw.read1(65536, decode_content=True)):
                    if (size := size + len(piece)) > _MAX_ANSWER_BYTES:
                        raise CloudError("its answer is too long")
                    pieces.put(piece)
            pieces.put(b"")
        except CloudError as error:
            pieces.put(error)
        except Exception as error:  # requests, urllib3 and http.client share no narrower base
            pieces.put(CloudError(f"the connection failed ({type(error).__name__})"))
        finally:
            self._slots.release()


def retry_after_s(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0
