"""Run the tasks of process pools in the kernel, in order: the sandbox allows no child process."""

import concurrent.futures.process
import multiprocessing.pool
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from copy import deepcopy
from typing import Any, Self

import wrapt

from grader.runtime.patching import patch_method

type _Function = Callable[..., Any]


class _TaskResult(Future[Any]):
    """A completed future that also has the interface of `AsyncResult`."""

    get, wait, ready = Future.result, Future.exception, Future.done

    def successful(self) -> bool:
        return self.exception() is None


def _run_task(
    task: Callable[[], Any],
    callback: _Function | None = None,
    error_callback: _Function | None = None,
) -> _TaskResult:
    result = _TaskResult()
    try:
        result.set_result(task())
    except Exception as error:
        result.set_exception(error)
    if handler := callback if result.successful() else error_callback:
        handler(result.exception() or result.result())
    return result


class _SerialThreadPool:
    """Replaces `ThreadPool`, whose semaphores need shared memory."""

    def __init__(
        self,
        processes: int | None = None,
        initializer: _Function | None = None,
        initargs: Iterable[Any] = (),
        *_: Any,
        **__: Any,
    ) -> None:
        self._processes = processes or 1
        if initializer:
            initializer(*initargs)

    def apply(self, func: _Function, args: Iterable[Any] = (), kwds: Any = None) -> Any:
        return func(*args, **(kwds or {}))

    def imap(self, func: _Function, iterable: Iterable[Any], chunksize: Any = 1) -> Iterator[Any]:
        return iter(self.map(func, iterable))

    def map(self, func: _Function, iterable: Iterable[Any], chunksize: Any = 1) -> list[Any]:
        return self.starmap(func, zip(iterable))

    def starmap(self, func: _Function, iterable: Iterable[Any], chunksize: Any = 1) -> list[Any]:
        return [self.apply(func, args) for args in iterable]

    def apply_async(
        self, func: _Function, args: Any = (), kwds: Any = None, *handlers: Any, **named: Any
    ) -> _TaskResult:
        return _run_task(lambda: self.apply(func, args, kwds), *handlers, **named)

    def map_async(self, func: _Function, iterable: Any, *args: Any, **kwargs: Any) -> _TaskResult:
        return self.starmap_async(func, zip(iterable), *args, **kwargs)

    def starmap_async(
        self, func: _Function, iterable: Any, chunksize: Any = 1, *handlers: Any, **named: Any
    ) -> _TaskResult:
        return _run_task(lambda: self.starmap(func, iterable), *handlers, **named)

    def close(self, *_: Any) -> None:
        """Do nothing: every task has already finished."""

    def __enter__(self) -> Self:
        return self

    imap_unordered = imap
    join = terminate = __exit__ = close


class _SerialProcessPool(_SerialThreadPool):
    def apply(self, func: _Function, args: Iterable[Any] = (), kwds: Any = None) -> Any:
        # A worker process receives copies, so tasks do not see each other's mutations.
        return super().apply(*deepcopy((func, tuple(args), kwds)))


class _SerialExecutor(Executor):
    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: Any = None,
        initializer: _Function | None = None,
        initargs: Iterable[Any] = (),
        **_: Any,
    ) -> None:
        self._pool = _SerialProcessPool(max_workers, initializer, initargs)

    def submit(self, fn: _Function, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._pool.apply_async(fn, args, kwargs)


def _patch_joblib(joblib: Any) -> None:
    @patch_method(joblib.Parallel, "__init__")
    def init_with_one_job(original: Any, parallel: Any, *args: Any, **kwargs: Any) -> None:
        original(parallel, *args, **kwargs)
        parallel.n_jobs = 1


def install() -> None:
    vars(multiprocessing.pool).update(Pool=_SerialProcessPool, ThreadPool=_SerialThreadPool)
    for module in (concurrent.futures, concurrent.futures.process):
        vars(module)["ProcessPoolExecutor"] = _SerialExecutor
    # Otherwise joblib warns at import that it cannot create a semaphore.
    os.environ["JOBLIB_MULTIPROCESSING"] = "0"
    wrapt.register_post_import_hook(_patch_joblib, "joblib")
