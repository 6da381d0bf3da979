"""What a sharded index needs from the system that runs its tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

Task: TypeAlias = Any


class Worker(NamedTuple):
    """A process of the cluster. Its `memory` is in bytes, and is 0 if it has no limit."""

    address: str
    threads: int
    memory: int


class Scheduler(ABC):
    """Makes and runs tasks. A task stands for the result of a call that may not have run yet."""

    @abstractmethod
    def task(
        self, function: Callable[..., Any], *values: Any, outputs: int | None = None, **named: Any
    ) -> Callable[..., Task]:
        """`function`, with these arguments bound, as a function from tasks to a task.

        Its other arguments are tasks or lists of them. With `outputs` it gives that many tasks.
        """

    @abstractmethod
    def finished(self, tasks: Iterable[Task]) -> list[Any]:
        """The results of the tasks."""

    def started(self, tasks: Iterable[Task]) -> list[Task]:
        """The same tasks, running now. Their results stay on the workers."""
        return list(tasks)

    def in_turn(self, running: list[Task]) -> Iterator[Any]:
        """The results of started tasks, each let go while the later ones still run."""
        return iter(self.finished(running))

    def keeping(self, result: Task, running: Iterable[Task]) -> Task:
        """The same task, with a hold on the results of these started ones."""
        return result

    def held(self, value: Any) -> Task:
        """A value that many tasks need, to be sent once to each worker."""
        return self.task(itself, value)()

    def workers(self) -> list[Worker]:
        """The workers, or none if the tasks run in this process."""
        return []

    def preferring(self, worker: Worker) -> AbstractContextManager[None]:
        """Tasks made in this context run on that worker while it lives, and then on any other."""
        return nullcontext()

    @abstractmethod
    def array(self, blocks: Sequence[Task], shapes: Sequence[tuple[int, ...]], dtype: type) -> Any:
        """One array of these blocks of rows."""

    @abstractmethod
    def frame(self, blocks: Sequence[Task], empty: Any) -> Any:
        """One DataFrame of these pandas frames, which have the columns of `empty`."""


def itself(value: Any) -> Any:
    return value
