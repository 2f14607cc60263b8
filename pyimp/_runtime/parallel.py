"""Independent tasks run through joblib, with a progress bar."""

import itertools
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import cloudpickle
import sklearn
from joblib import Parallel, delayed
from joblib.parallel import MultiprocessingBackend, ThreadingBackend, get_active_backend
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

Result = TypeVar("Result")
Task = tuple[Any, ...]

_QUIET_SECONDS = 2.0
_RESENDS = 3


class _Overlapping:
    """A change to the whole process, made by the first thread to enter and undone by the last to leave.

    Were each to restore what it found, one would put back the other's change for good.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change, self._lock, self._inside, self._undo = change, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(self._change())
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


#: Keeps BLAS and OpenMP to one thread.
one_thread = _Overlapping(lambda: threadpool_limits(1))
# Libraries change the warning filters for a moment, and threads that do so at once leave them changed.
_kept_filters = _Overlapping(warnings.catch_warnings)
_lent: ContextVar[Executor | None] = ContextVar("lent", default=None)


def for_each(function: Callable[[Any], object], items: Iterable[Any]) -> None:
    """Call a function on each item, on any threads that are `Workers.lent`."""
    pool = _lent.get()
    deque(map(function, items) if pool is None else pool.map(function, items), maxlen=0)


@dataclass(frozen=True)
class Workers:
    """How many tasks run at once, and whether a bar appears once a run proves long."""

    count: int = 1
    progress: bool = False

    @property
    def are_threads(self) -> bool:
        """Whether there are several, and they share this process."""
        return self.count > 1 and isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)

    @contextmanager
    def lent(self) -> Iterator["Workers"]:
        """Lend the threads to `for_each`, whose steps are too short for joblib, and yield a single worker."""
        with one_thread, ThreadPoolExecutor(self.count) as pool:
            token = _lent.set(pool)
            try:
                yield Workers(1, self.progress)
            finally:
                _lent.reset(token)

    def map(
        self,
        function: Callable[..., Result],
        tasks: Iterable[Task],
        *,
        shared: Task = (),
        total: int,
        description: str,
    ) -> Iterator[Result]:
        """Yield ``function(*shared, *task)`` for each task, in order, under scikit-learn's present settings.

        Kernels release the GIL, so the default workers are threads. A cluster is sent each large entry of
        `shared` once.
        """
        hidden = {} if self.progress else {"disable": True}
        bar = tqdm(total=total, desc=description, delay=_QUIET_SECONDS, leave=False, **hidden)
        with bar, ExitStack() as guards:
            if self.count > 1:
                guards.enter_context(one_thread)
                guards.enter_context(_kept_filters)
            for result in _results(function, iter(tasks), shared, self.count):
                bar.update()
                yield result


def _results(
    function: Callable[..., Result], tasks: Iterator[Task], shared: Task, workers: int
) -> Iterator[Result]:
    """Run the tasks. If a cluster loses the worker that holds the data, send it again and carry on."""
    unfinished: deque[Task] = deque()
    config = sklearn.get_config()  # Each thread has its own.

    def noted(task: Task) -> Task:
        unfinished.append(task)
        return task

    backend, call = get_active_backend(prefer="threads")[0], delayed(_call)
    if isinstance(backend, MultiprocessingBackend):  # Its plain pickle cannot carry a lambda.
        call = _packed
    for resends in itertools.count():
        queue = itertools.chain(list(unfinished), map(noted, tasks))
        return_as = "generator" if backend.supports_return_generator else "list"
        run = Parallel(n_jobs=workers, prefer="threads", return_as=return_as)
        try:
            for result in run(call(config, function, task, *shared) for task in queue):
                unfinished.popleft()
                yield result
            return
        except CancelledError:
            if resends == _RESENDS:
                raise


def _call(config: dict[str, Any], function: Callable[..., Result], task: Task, *shared: Any) -> Result:
    with sklearn.config_context(**config):
        return function(*shared, *task)


def _packed(*arguments: Any) -> Any:
    return delayed(_call_packed)(cloudpickle.dumps(arguments))


def _call_packed(arguments: bytes) -> Any:
    return _call(*cloudpickle.loads(arguments))
