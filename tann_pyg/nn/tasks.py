"""Tasks: a head, the targets that it learns, and its loss."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.data import NeuroTree, NeuroTreeDataset, StringTable, label_id
from tann_pyg.data.schema import CHILD_OF, LINK, NODE
from tann_pyg.data.structure import on_host
from tann_pyg.data.targets import FLAG
from tann_pyg.nn.encoders.basic import Standardize
from tann_pyg.nn.encoders.statistics import Survey, batches_of
from tann_pyg.utils.arrays import commonest, neighbouring_links, rows_by_owner, take_rows, to_array
from tann_pyg.utils.transfers import beside

Targets = tuple[Tensor, Tensor]
"""Values, and the node at which each is predicted."""
Source = Callable[[NeuroTree], Targets]
_PLACES = ("root", "nodes")


class Task(nn.Module):
    """The base of ``Classify`` and ``Regress``.

    Args:
        out_channels: The width of the head's result.
        at: ``"root"`` for a main task, whose head reads a tree's embedding; ``"nodes"`` for a
            subtask, whose head reads the state of any node that has a target.
        source: Makes a batch's targets, as ``Parent`` and ``Next`` do. By default they are those
            that the nodes carry under the task's name.
        head: Your own module in place of a linear map. For a main task it is called as
            ``head(embedding, states, batch)``, and for a subtask as ``head(states)``.
        weight: Of this task's mean loss in the combined loss.
    """

    def __init__(
        self,
        out_channels: int,
        at: str = "root",
        *,
        source: Source | None = None,
        head: nn.Module | None = None,
        weight: float = 1.0,
    ) -> None:
        super().__init__()
        if at not in _PLACES:
            raise ValueError(f"A task runs at 'root' or at 'nodes', not at {at!r}.")
        self.out_channels, self.at, self.source, self.weight = out_channels, at, source, weight
        self.reads_batch = head is not None and at == "root"
        self.head = head

    def prepare(self, name: str, values: Tensor, rows: Tensor, strings: StringTable) -> Targets:
        """The targets that count, encoded, and their rows. An error has the task's ``name``."""
        if not len(rows):
            return rows, rows
        try:
            targets, counts = self.encode(values, strings)
        except ValueError as error:
            raise ValueError(f"Task {name!r}: {error}") from None
        if counts is None:
            return targets, rows
        kept = to_array(counts).nonzero()[0]
        return take_rows(targets, kept), take_rows(rows, kept)

    def mean_loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        """The weighted mean of ``losses``, or 0 if there are no targets."""
        # An empty sum keeps an idle head in the graph, as DistributedDataParallel needs.
        losses = self.losses(outputs, beside(targets, outputs)) if len(targets) else outputs
        if weights is not None and len(targets):
            losses = losses * beside(weights, losses)
        return self.weight * losses.sum() / max(len(targets), 1)

    def encode(self, values: Tensor, strings: StringTable) -> tuple[Tensor, Tensor | None]:
        """Targets as ``losses`` takes them, and which of them count, if not all do.

        ``values`` lie on the host where it has them, so that checking them costs no wait.
        """
        raise NotImplementedError

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """One loss for each row."""
        raise NotImplementedError

    def decode(self, outputs: Tensor) -> list[Any]:
        """One prediction for each row."""
        raise NotImplementedError


class Classify(Task):
    """Predicts one of the ``classes``: strings, integers, booleans, or ``n`` for ``range(n)``.

    A carried target outside them is an error; one from a ``source`` is skipped. The other
    arguments are those of ``Task``.
    """

    ids: Tensor

    def __init__(self, classes: int | Sequence[Any], at: str = "root", **options: Any) -> None:
        names = list(range(classes)) if isinstance(classes, int) else list(classes)
        super().__init__(len(names), at, **options)
        ids = [label_id(name) if isinstance(name, str) else int(name) for name in names]
        if not names or len(set(ids)) < len(names):
            raise ValueError(f"A task needs distinct classes, not {names!r:.80}.")
        self.classes = names
        self.register_buffer("ids", torch.tensor(ids))
        self._ids = torch.tensor(ids, device="cpu")  # for encode, wherever the module goes

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        super()._load_from_state_dict(state, prefix, *others)
        self._ids = self.ids.to("cpu", copy=True)

    def encode(self, values: Tensor, strings: StringTable) -> tuple[Tensor, Tensor | None]:
        if values.shape[1:].numel() != 1:
            raise ValueError(f"A target must be one label, not of shape {list(values.shape[1:])}.")
        values = values.reshape(-1).cpu()
        ascending, order = self._ids.sort()
        place = torch.searchsorted(ascending, values.long()).clamp(max=len(order) - 1)
        known = ascending[place] == values
        if self.source is None and not known.all():
            [value] = strings.decode(values[~known][:1])
            raise ValueError(f"The target {value!r} is none of the classes {self.classes!r:.80}.")
        return order[place], known

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, reduction="none")

    def decode(self, outputs: Tensor) -> list[Any]:
        return [self.classes[best] for best in outputs.argmax(dim=1).tolist()]


class Regress(Task):
    """Predicts numbers of one ``shape``, by their mean squared error.

    The head works in the units of ``scale``, which ``scale.fit(targets)`` sets. The other
    arguments are those of ``Task``.
    """

    def __init__(self, shape: Sequence[int] = (), at: str = "root", **options: Any) -> None:
        super().__init__(int(np.prod(shape)), at, **options)
        self.shape = list(shape)
        self.scale = Standardize(self.out_channels)

    def encode(self, values: Tensor, strings: StringTable) -> tuple[Tensor, Tensor | None]:
        if values.shape[1:].numel() != self.out_channels:
            raise ValueError(
                f"A target must have shape {self.shape}, not {list(values.shape[1:])}."
            )
        if strings.has_text(values):
            raise ValueError(f"A target must be a number, not {strings[int(values.max())]!r:.40}.")
        return self.scale(values.reshape(-1, self.out_channels)), None

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets.to(outputs.dtype)).square().mean(dim=1)

    def decode(self, outputs: Tensor) -> list[Any]:
        outputs = outputs.to(self.scale.mean.device)
        return (outputs * self.scale.deviation + self.scale.mean).view(-1, *self.shape).tolist()


class Parent:
    """Targets from the tree itself: each node predicts the payload of each of its parents.

    That is the parent's type in a syntax tree, and the next input in a chain.
    """

    def __init__(self, domain: str) -> None:
        self.domain = domain

    def pairs(self, batch: NeuroTree) -> np.ndarray:
        """``[2, K]``: nodes above the nodes whose payloads they predict."""
        return to_array(batch[CHILD_OF]["edge_index"])

    def __call__(self, batch: NeuroTree) -> Targets:
        batch = on_host(batch)
        if self.domain not in batch.domain_names:
            none = batch[CHILD_OF]["edge_index"].new_empty(0)
            return none, none
        if batch.is_ragged(self.domain):
            raise ValueError(f"The domain {self.domain!r} is ragged, so it cannot be a target.")
        x, owners = batch.shared_payload(self.domain)
        (rows, owner), (node, other) = to_array(owners), self.pairs(batch)
        places, counts = rows_by_owner(owner, other, batch[NODE]["num_nodes"])
        return take_rows(x.detach(), rows[places]), torch.from_numpy(node.repeat(counts))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.domain!r})"


class Next(Parent):
    """Each of a node's ordered children predicts the payload of the one after it."""

    def pairs(self, batch: NeuroTree) -> np.ndarray:
        child, parent = super().pairs(batch)
        left, right = neighbouring_links(parent, to_array(batch[LINK]["position"]))
        return np.array([child[left], child[right]])


class Own(Parent):
    """Each node predicts its own payload, as in a decoder that has not seen it."""

    def pairs(self, batch: NeuroTree) -> np.ndarray:
        return np.tile(np.arange(batch[NODE]["num_nodes"]), (2, 1))


def source_tasks(
    trees: NeuroTreeDataset | NeuroTree, sources: Mapping[str, Source], most_classes: int = 256
) -> dict[str, Task]:
    """A subtask for each source that finds targets in the trees."""
    surveys = defaultdict[str, Survey](Survey)
    for batch in batches_of(trees) if sources else ():
        for name, source in sources.items():
            surveys[name].add(source(batch)[0], batch.string_table)
    return {
        name: task_for(survey, most_classes, at="nodes", source=sources[name])
        for name, survey in surveys.items()
        if survey.size
    }


def task_for(survey: Survey, most_classes: int, **options: Any) -> Task:
    """Single integers and texts are classes, of which the commonest count; the rest are numbers."""
    if survey.like.is_floating_point() or survey.like.shape[1:].numel() != 1:
        task = Regress(survey.like.shape[1:], **options)
        task.scale.adopt(survey)
        return task
    names = survey.texts(survey.tokens[commonest(survey.counts, most_classes)])
    if survey.like.dtype in (torch.bool, FLAG) and survey.is_flag.all():
        names = list(map(bool, names))
    return Classify(sorted(names, key=lambda name: (isinstance(name, str), name)), **options)
