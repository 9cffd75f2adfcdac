"""Main tasks and subtasks on one association network, with one loss."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import index_to_mask

from tann_pyg.data import NeuroTree, NeuroTreeDataset, find_roots
from tann_pyg.data.directions import KnownDirections
from tann_pyg.data.schema import CHILD_OF, LINK, NODE, TARGET
from tann_pyg.data.structure import on_host
from tann_pyg.nn.aan import AAN, Reading
from tann_pyg.nn.distributed import involve_idle
from tann_pyg.nn.domain_dict import DomainDict
from tann_pyg.nn.encoders.statistics import Survey, Trees, as_dataset, batches_of
from tann_pyg.nn.module_utils import evaluating
from tann_pyg.nn.tasks import Classify, Parent, Task, source_tasks, task_for
from tann_pyg.utils.arrays import take_rows, to_array

_MOST_CLASSES = 100_000


class MultiTask(nn.Module):
    """An ``AAN`` with a head for each task. One sweep serves them all.

    Args:
        aan: Its pools make the embedding that main tasks read. Its own head is not used.
        tasks: Each task by the name under which nodes carry its targets.
        joint: Whether the classes of all main tasks compete in one softmax, so that the model
            is not told which task a tree has.
    """

    def __init__(self, aan: AAN, tasks: Mapping[str, Task], joint: bool = False) -> None:
        super().__init__()
        self.aan, self.joint = aan, joint
        self.tasks = DomainDict[Task]({})
        self._directions = KnownDirections()
        for name, task in tasks.items():
            self.add_task(name, task)

    @classmethod
    def from_trees(
        cls,
        trees: Trees,
        hidden_channels: int,
        *,
        subtasks: Mapping[str, Parent] | None = None,
        joint: bool = False,
        **options: Any,
    ) -> Self:
        """A model with a task for each kind of target in the training ``trees``.

        A task is a main task if only roots have its targets.

        Args:
            subtasks: Further tasks, whose targets a ``Parent`` or ``Next`` takes from the trees.
            **options: For ``AAN.from_trees``.
        """
        dataset = as_dataset(trees)
        tasks = find_tasks(dataset, subtasks or {})
        if not tasks:
            raise ValueError("No node has a target. Give some one: NeuroNode(task=, target=).")
        model = cls(AAN.from_trees(dataset, hidden_channels, **options), tasks, joint)
        model._directions = KnownDirections(dataset)
        return model

    def add_task(self, name: str, task: Task) -> list[nn.Parameter]:
        """Add a task, also to a trained model, and return its parameters."""
        if name in self.tasks:
            raise ValueError(f"The model has a task {name!r} already.")
        is_main = task.at == "root"
        if is_main and not self.aan.pools:
            raise ValueError(f"The task {name!r} runs at the root, so the AAN needs a pool.")
        if is_main and self.joint and not isinstance(task, Classify):
            raise ValueError(f"A joint head takes only classes, but the task {name!r} has none.")
        convs: list[Any] = list(self.aan.convs)
        if isinstance(task.source, Parent) and any(conv.downward for conv in convs):
            raise ValueError(
                f"The task {name!r} predicts payloads that a downward sweep would show it. "
                "Use direction='up'."
            )
        if task.head is None:
            width = self.aan.embedding_channels if is_main else self.aan.hidden_channels
            like = next(self.aan.parameters(), torch.empty(0))
            task.head = nn.Linear(width, task.out_channels, device=like.device, dtype=like.dtype)
            task.to(like.device)
        self.tasks[name] = task.train(self.training)
        return list(task.parameters())

    def forward(self, batch: NeuroTree) -> dict[str, Tensor]:
        """Each task's outputs: a row for each tree, or for a subtask for each node."""
        reading = self._read(batch)
        return {
            name: involve_idle(self.tasks, self._outputs(name, reading, batch, None))
            for name in self.tasks
        }

    def loss(self, batch: NeuroTree, outputs: Mapping[str, Tensor] | None = None) -> Tensor:
        """The weighted sum of each task's mean loss. A task with no target here adds 0.

        Args:
            outputs: What ``forward`` gave for this batch. Without them the model runs now, and
                subtasks' heads only where there are targets.
        """
        given = self._read(batch) if outputs is None else outputs
        for name in batch.task_names:
            if name not in self.tasks and len(on_host(batch).targets(name)[1]):
                raise self._no_head(name)
        return self.loss_of(batch, given)

    def loss_of(
        self, batch: NeuroTree, given: Reading | Mapping[str, Tensor], weights: Tensor | None = None
    ) -> Tensor:
        """``loss``, from outputs or from a sweep that has run already. It skips other tasks.

        ``weights`` has one for each tree of a batch.
        """

        def outputs(name: str, rows: Tensor | None) -> Tensor:
            if isinstance(given, Reading):
                return self._outputs(name, given, batch, rows)
            return given[name] if rows is None else take_rows(given[name], to_array(rows))

        main = {name: outputs(name, None) for name in self._main_tasks()}
        total, first, tree = torch.zeros((), device="cpu"), 0, on_host(batch)
        for name, task in self.tasks.items():
            targets, rows = _targets(name, task, batch, tree)
            if name not in main:
                found = outputs(name, rows)
            elif self.joint:
                found = take_rows(torch.cat(list(main.values()), dim=1), to_array(rows))
                targets, first = targets + first, first + task.out_channels
            else:
                found = take_rows(main[name], to_array(rows))
            each = (
                None
                if weights is None
                else take_rows(
                    weights, to_array(rows if name in main else tree[NODE]["batch"][rows])
                )
            )
            total = total + task.mean_loss(found, targets, each)
        return total

    def predict(self, batch: NeuroTree) -> list[dict[str, Any]]:
        """For each tree, the answers to its own main tasks, and a list for each subtask.

        A tree's main tasks are those that its root names, or all if it names none. A joint head
        chooses one itself. A list has an answer for each node, or for each vertex of a graph, and
        none for a root that was added. Answers are in the targets' units. Targets are not read.
        """
        with evaluating(self):
            reading = self._read(batch)
            outputs = {name: self._outputs(name, reading, batch, None) for name in self.tasks}
        answers = {name: self.tasks[name].decode(rows) for name, rows in outputs.items()}
        main, asked = self._main_tasks(), batch.main_tasks
        if self.joint and main:
            best = torch.stack([outputs[name].amax(dim=1) for name in main]).argmax(dim=0)
            asked = [[main[number]] for number in best.tolist()]
        for name in {name for each in asked for name in each if name not in self.tasks}:
            raise self._no_head(name)
        results = [
            {name: answers[name][number] for name in [n for n in each if n in main] or main}
            for number, each in enumerate(asked)
        ]
        if subtasks := [name for name in answers if name not in main]:
            for result, nodes in zip(results, _own_nodes(on_host(batch)), strict=True):
                result |= {name: [answers[name][node] for node in nodes] for name in subtasks}
        return results

    @torch.compiler.disable
    def _read(self, batch: NeuroTree) -> Reading:
        reading = self.aan.read(batch)
        self._directions.check(batch, self.training)
        return reading

    def _main_tasks(self) -> list[str]:
        return [name for name, task in self.tasks.items() if task.at == "root"]

    def _outputs(
        self, name: str, reading: Reading, batch: NeuroTree, rows: Tensor | None
    ) -> Tensor:
        task = self.tasks[name]
        assert task.head is not None
        x = reading.embedding if task.at == "root" else reading.states(rows)
        assert x is not None
        out = task.head(x, reading.states(), batch) if task.reads_batch else task.head(x)
        if out.shape != (x.size(0), task.out_channels):
            raise ValueError(
                f"The head of task {name!r} must return shape {[x.size(0), task.out_channels]}, "
                f"but returned {list(out.shape)}."
            )
        return out

    def _no_head(self, name: str) -> ValueError:
        return ValueError(
            f"The task {name!r} has no head: the model's tasks are {list(self.tasks)}. "
            "Add one with add_task."
        )


def _carried_tasks(trees: NeuroTreeDataset | NeuroTree) -> dict[str, Task]:
    """A task for each kind of target that nodes carry: a main task if only roots do."""
    surveys, subtasks = defaultdict[str, Survey](Survey), set()
    for batch in batches_of(trees):
        for name in batch.task_names:
            values, nodes = batch.targets(name)
            surveys[name].add(values.to(batch[NODE][TARGET + name].dtype), batch.string_table)
            if not _is_root(batch)[nodes].all():
                subtasks.add(name)
    return {
        name: task_for(survey, _MOST_CLASSES, at="nodes" if name in subtasks else "root")
        for name, survey in surveys.items()
        if survey.size
    }


def find_tasks(
    trees: NeuroTreeDataset | NeuroTree, sources: Mapping[str, Parent]
) -> dict[str, Task]:
    """The carried tasks, and one for every source."""
    carried, derived = _carried_tasks(trees), source_tasks(trees, sources)
    for name, source in sources.items():
        if name in carried:
            raise ValueError(f"The trees carry targets for a task {name!r} already.")
        if name not in derived:
            raise ValueError(
                f"{source!r} finds no targets in the trees, whose domains are {trees.domain_names}."
            )
    return carried | derived


def _targets(name: str, task: Task, batch: NeuroTree, tree: NeuroTree) -> tuple[Tensor, Tensor]:
    """Encoded targets, and the row of outputs that each is for. ``tree`` is ``on_host(batch)``."""
    values = rows = tree[CHILD_OF]["edge_index"].new_empty(0)
    if task.source is not None:
        values, rows = task.source(batch)
        rows = rows.cpu()
    elif name in tree.task_names:
        values, rows = tree.targets(name)
    if task.at == "root" and len(rows):
        if not _is_root(tree)[rows].all():
            raise ValueError(
                f"The task {name!r} runs at the root, but other nodes have targets. Use at='nodes'."
            )
        rows = tree[NODE]["batch"][rows] if "batch" in tree[NODE] else torch.zeros_like(rows)
    return task.prepare(name, values, rows, tree.string_table)


def _own_nodes(batch: NeuroTree) -> Iterator[list[int]]:
    """For each tree, a node for each vertex of its graph, or else all but an added root."""
    size = batch[NODE]["num_nodes"]
    vertex = to_array(batch[NODE].get("vertex", torch.full([size], -1, device="cpu")))
    # What from_edge_index adds is an empty last node above several unordered trees.
    child, parent = to_array(batch[CHILD_OF]["edge_index"])
    is_added = np.bincount(parent, minlength=size) > 1
    is_added[child] = is_added[parent[to_array(batch[LINK]["position"]) > 0]] = False
    for domain in batch.domain_names:
        is_added[to_array(batch.shared_payload(domain)[1][1])] = False
    bounds = batch[NODE]["ptr"].tolist() if "ptr" in batch[NODE] else [0, size]
    for (start, stop), named in zip(pairwise(bounds), batch.main_tasks, strict=True):
        vertices, first = np.unique(vertex[start:stop], return_index=True)
        nodes = (start + first[vertices >= 0]).tolist()
        yield nodes or list(range(start, stop - int(is_added[stop - 1] and not named)))


def _is_root(batch: NeuroTree) -> Tensor:
    size = batch[NODE]["num_nodes"]
    return index_to_mask(find_roots(batch[CHILD_OF]["edge_index"], size), size)
