"""What is predicted, classes or numbers, as one object that encodes, splits, weights and scores."""

from pyimp.workflow.task.base import Task
from pyimp.workflow.task.classes import Classes
from pyimp.workflow.task.numbers import Numbers
from pyimp.workflow.task.reading import holds_numbers, read_task

__all__ = ["Classes", "Numbers", "Task", "holds_numbers", "read_task"]
