"""Independent tasks run through joblib, with a progress bar."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import nullcontext
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from pyimp._checks import check_count, check_flag

Result = TypeVar("Result")
Task = tuple[Any, ...]

_QUIET_SECONDS = 2.0
_RESENDS = 3


def count_workers(n_jobs: Any) -> int:
    """Return how many tasks run at once, counting a cluster set by ``joblib.parallel_config``."""
    if n_jobs == 0:
        raise ValueError("n_jobs must be a positive count, -1 for all cores, or None; got 0.")
    return int(effective_n_jobs(None if n_jobs is None else check_count(n_jobs, "n_jobs", least=-1024)))


def parallel_map(
    function: Callable[..., Result],
    tasks: Iterable[Task],
    *,
    shared: Task = (),
    total: int,
    n_jobs: int | None,
    progress: bool,
    description: str,
) -> Iterator[Result]:
    """Yield ``function(*shared, *task)`` for each task, in order. The bar appears once a run proves long.

    Kernels release the GIL, so the default workers are threads. A cluster is sent each large entry of
    `shared` once.
    """
    workers = count_workers(n_jobs)
    hidden = {} if check_flag(progress, "progress") else {"disable": True}
    bar = tqdm(total=total, desc=description, delay=_QUIET_SECONDS, leave=False, **hidden)
    with bar, threadpool_limits(1) if workers > 1 else nullcontext():
        for result in _results(function, iter(tasks), shared, workers):
            bar.update()
            yield result


def _results(
    function: Callable[..., Result], tasks: Iterator[Task], shared: Task, workers: int
) -> Iterator[Result]:
    """Run the tasks. If a cluster loses the worker that holds the data, send it again and carry on."""
    unfinished: deque[Task] = deque()

    def noted(task: Task) -> Task:
        unfinished.append(task)
        return task

    for resends in itertools.count():
        queue = itertools.chain(list(unfinished), map(noted, tasks))
        run = Parallel(n_jobs=workers, prefer="threads", return_as="generator")
        try:
            for result in run(delayed(_call)(function, task, *shared) for task in queue):
                unfinished.popleft()
                yield result
            return
        except CancelledError:
            if resends == _RESENDS:
                raise


def _call(function: Callable[..., Result], task: Task, *shared: Any) -> Result:
    return function(*shared, *task)
