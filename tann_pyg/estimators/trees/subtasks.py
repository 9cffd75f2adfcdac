"""What an estimator's nodes learn beside the trees' targets."""

from typing import NamedTuple

from tann_pyg.data import NeuroTreeDataset
from tann_pyg.estimators.base.objective import Objective
from tann_pyg.estimators.trees.inputs import root_targets
from tann_pyg.nn import Classify, Parent, Task
from tann_pyg.nn.multitask import find_tasks


class Subtasks(NamedTuple):
    tasks: dict[str, Task]
    main: str | None
    """The task of which the trees' labels are just the roots' targets, as in a treebank."""

    @classmethod
    def of(
        cls, trees: NeuroTreeDataset, parent_task: str | None, objective: Objective
    ) -> "Subtasks":
        """The main task is ``y``, so tasks that only roots have are left out."""
        sources = {} if parent_task is None else {"parent_task": Parent(parent_task)}
        tasks = {
            name: each for name, each in find_tasks(trees, sources).items() if each.at == "nodes"
        }
        mains = (name for name in tasks if _is_main(name, tasks[name], trees, objective))
        return cls(tasks, next(mains, None))


def _is_main(name: str, task: Task, trees: NeuroTreeDataset, objective: Objective) -> bool:
    if not isinstance(task, Classify) or task.source or objective.targets.is_floating_point():
        return False
    batch = trees.batch(hints=False)
    values = root_targets(batch).get(name)
    return (
        values is not None
        and task.out_channels == len(objective.prior)
        and task.encode(values, batch.string_table)[0].equal(objective.targets)
    )
