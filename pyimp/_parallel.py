"""Independent tasks run through joblib, with a progress bar."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from pyimp._checks import check_count, check_flag

Result = TypeVar("Result")

QUIET_SECONDS = 2.0


def count_workers(n_jobs: Any) -> int:
    """Return how many tasks run at once, counting a cluster set by ``joblib.parallel_config``."""
    if n_jobs == 0:
        raise ValueError("n_jobs must be a positive count, -1 for all cores, or None; got 0.")
    return int(effective_n_jobs(None if n_jobs is None else check_count(n_jobs, "n_jobs", least=-1024)))


def parallel_map(
    function: Callable[..., Result],
    tasks: Iterable[tuple[Any, ...]],
    *,
    total: int,
    n_jobs: int | None,
    progress: bool,
    description: str,
) -> Iterator[Result]:
    """Yield ``function(*task)`` for each task, in order. The bar appears only once a run proves long.

    Kernels release the GIL, so the default workers are threads, which share the data. Pass large arrays
    in the tasks rather than bound to `function`: joblib then sends them to a cluster once.
    """
    workers = count_workers(n_jobs)
    bar = tqdm(
        total=total,
        desc=description,
        delay=QUIET_SECONDS,
        leave=False,
        disable=not check_flag(progress, "progress"),
    )
    run = Parallel(n_jobs=workers, prefer="threads", return_as="generator")
    with bar, threadpool_limits(1) if workers > 1 else nullcontext():
        for result in run(delayed(function)(*task) for task in tasks):
            bar.update()
            yield result
