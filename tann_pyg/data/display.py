"""What the nodes and links of a neurotree hold, as short texts."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tann_pyg.data.ragged import are_tokens
from tann_pyg.data.schema import DEGREE, NODE, ROLES, TARGET
from tann_pyg.data.strings import StringTable
from tann_pyg.data.targets import has_target
from tann_pyg.data.tree import NeuroTree
from tann_pyg.utils.arrays import Array, to_array
from tann_pyg.utils.text import count, legible


class Entry(NamedTuple):
    """What one node or link holds of one domain."""

    domain: str
    text: str
    is_text: bool


def minor_domains(tree: NeuroTree) -> set[str]:
    """Those that say where a node stands, not what it is. A JSON key is no such detail."""
    return {DEGREE, *ROLES} | (set() if is_json(tree) else {"field"})


def payloads(tree: NeuroTree, domains: list[str], owners: Array) -> dict[int, list[Entry]]:
    """The payloads of some nodes or links, in the order of ``domains``."""
    entries: dict[int, list[Entry]] = defaultdict(list)
    strings = tree.string_table
    for domain in domains:
        x, pairs = tree.shared_payload(domain)
        rows, holders = to_array(pairs)
        chosen = np.isin(holders, owners)
        owned = defaultdict(list)
        for row, owner in zip(rows[chosen].tolist(), holders[chosen].tolist(), strict=True):
            owned[owner].append(row)
        for owner, own in owned.items():
            texts, are_texts = zip(
                *(_payload(tree, domain, x, row, strings) for row in own[:3]), strict=True
            )
            text = legible(", ".join(texts) + ", …" * (len(own) > 3), 48) if own[1:] else texts[0]
            entries[owner].append(Entry(domain, text, all(are_texts)))
    return entries


def targets(tree: NeuroTree, node: int, strings: StringTable) -> list[str]:
    """The node's answer to each task."""
    rows = {task: tree[NODE][TARGET + task][node : node + 1] for task in tree.task_names}
    return [
        f"{legible(task, 16)} → {describe(row[0], strings)}"
        for task, row in rows.items()
        if has_target(row)
    ]


def describe(value: Tensor, strings: StringTable) -> str:
    """A text, a number, a few of either, or the shape of more."""
    if value.dim() > 1 or value.numel() > 4:
        if value.dim() == 1 and value.count_nonzero() == 1 and value.sum() == 1:
            return f"one-hot {int(value.nonzero())} of {len(value)}"
        return f"[{'×'.join(map(str, value.shape))}]"  # noqa: RUF001
    digits = 3 if value.numel() > 1 else 6
    items = value.reshape(-1)
    texts = strings.decode(items) if strings.has_text(items) else items.tolist()
    joined = ", ".join(f"{t:.{digits}g}" if isinstance(t, float) else str(t) for t in texts)
    return legible(joined if value.numel() == 1 else f"({joined})", 32)


def _payload(
    tree: NeuroTree, domain: str, x: Tensor, row: int, strings: StringTable
) -> tuple[str, bool]:
    """A row in words, and whether they speak for themselves."""
    if tree.is_ragged(domain):
        steps = tree[domain]["ragged_steps"].narrow(0, int(x[:row].sum()), int(x[row]))
        return _describe_steps(steps, strings), strings.has_text(steps)
    if domain == "number" and is_json(tree) and x.dim() == 2:
        sign, octaves = x[row, :2].tolist()  # single precision keeps about six digits
        return f"{sign * 2 ** min(octaves, 1023):.6g}", True
    return describe(x[row], strings), strings.has_text(x[row])


def is_json(tree: NeuroTree) -> bool:
    return "from_json" in str(tree.own_store().get("converter"))


def _describe_steps(steps: Tensor, strings: StringTable) -> str:
    if are_tokens(steps) and len(steps):
        ends = steps if len(steps) <= 32 else steps[[*range(16), *range(-16, 0)]]
        return legible(" ".join(map(str, strings.decode(ends))), 30)
    each = f" of [{'×'.join(map(str, steps.shape[1:]))}]" * (steps.dim() > 1)  # noqa: RUF001
    return count(len(steps), "step") + each
