"""Handing tasks to a Dask scheduler, which gives a lost worker's tasks to another."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from prodroma.errors import ProdromaError

CONNECT_SECONDS = 10
# Each task carries its data, so only so many wait on the scheduler at once.
QUEUED_PER_THREAD = 8
LEAST_QUEUED = 256


def on_cluster(
    address: str, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]
) -> Iterator[Any]:
    """The results of `function(*call)`, as they finish."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise ProdromaError(
            '--scheduler needs Dask. In Prodroma\'s folder, run: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ProdromaError(
            f"No Dask scheduler answers at {address}. Start one with 'dask scheduler' and give "
            "the address that it prints."
        ) from error
    with client:
        futures = (client.submit(function, *call, pure=False) for call in calls)
        queued = max(LEAST_QUEUED, QUEUED_PER_THREAD * sum(client.nthreads().values()))
        running = as_completed(islice(futures, queued), loop=client.loop, with_results=True)
        for _, result in running:
            running.update(islice(futures, 1))
            yield result
