"""Overlap the requests of independent students, since an LMS's latency dominates."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor

# Canvas charges each open request against the token's rate limit.
MAX_CONCURRENT_REQUESTS = 4


def map_concurrently[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    worker_count: int = MAX_CONCURRENT_REQUESTS,
) -> Iterator[Result]:
    """Yield the results of `function` in the order of `items`.

    After an exception no further call starts. The calls in progress finish, because they may be
    writing, and their results are yielded before the exception is raised.
    """
    errors: list[BaseException] = []

    def call_function(item: Item) -> Result:
        if errors:
            raise CancelledError
        try:
            return function(item)
        except BaseException as error:
            errors.append(error)
            raise

    pool = ThreadPoolExecutor(worker_count)
    try:
        for future in [pool.submit(call_function, item) for item in items]:
            if future.exception() is None:
                yield future.result()
    finally:
        # On Ctrl-C, the caller closes the session, which aborts the calls in progress.
        pool.shutdown(wait=False, cancel_futures=True)
    if errors:
        raise errors[0]
