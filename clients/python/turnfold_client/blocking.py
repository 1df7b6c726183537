"""The same sidecar for code without an event loop: it runs one on a thread of its own."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Self, TypeVar

from turnfold_client import types as t
from turnfold_client.methods import Methods
from turnfold_client.sidecar import DEFAULT_TIMEOUT, AsyncSidecar

T = TypeVar("T")


class Sidecar(Methods):
    """`AsyncSidecar` with blocking calls, which any number of threads may make.

    `complete` runs on a worker thread. The other callbacks run on the thread that reads the
    sidecar's answers, so they cannot call it.
    """

    def __init__(
        self,
        command: Sequence[str] | None = None,
        *,
        root: str | os.PathLike[str] | None = None,
        options: t.InitializationOptions | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        on_status: Callable[[t.Status], object] | None = None,
        on_entry: Callable[[t.EntryAddedParams], object] | None = None,
        on_message: Callable[[str, bool], object] | None = None,
        complete: Callable[[t.CompleteParams], t.CompleteResult] | None = None,
    ) -> None:
        self._sidecar = AsyncSidecar(
            command,
            root=root,
            options=options,
            env=env,
            timeout=timeout,
            on_status=on_status,
            on_entry=on_entry,
            on_message=on_message,
            complete=(lambda call: asyncio.to_thread(complete, call)) if complete else None,
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="turnfold", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        self._wait(self._sidecar.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._loop.is_closed():
            self._wait(self._sidecar.close())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def call(self, method: str, params: Mapping[str, Any] | None = None) -> t.Json:
        return self._wait(self._sidecar.call(method, params))

    def is_model_url(self, url: str) -> bool:
        return self._wait(self._sidecar.is_model_url(url))

    def transform_request(self, params: t.TransformRequestParams) -> t.TransformRequestResult:
        return self._wait(self._sidecar.transform_request(params))

    def repair(self, params: t.OnResponseParams) -> t.TransformRequestResult | None:
        return self._wait(self._sidecar.repair(params))

    def verdict(self, params: t.OnResponseParams) -> t.OnResponseResult:
        return self._wait(self._sidecar.verdict(params))

    def report(self, params: t.OnResponseParams) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._sidecar.report, params)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError(
                "a callback cannot call the sidecar; hand the call to another thread"
            )
        if self._loop.is_closed():
            return _without_a_loop(work)
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C


def _without_a_loop(work: Coroutine[Any, Any, T]) -> T:
    """A closed sidecar answers at once, with an error or the original request."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a closed sidecar has nothing to wait for")
