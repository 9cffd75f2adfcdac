"""The Child-Sum Tree-LSTM in DyNet with autobatching, which `make benchmark` installs.

It gets our weights, and must agree with our result when it is first called. Inputs and results
stay in DyNet's own tensors, as the other contenders' stay in torch's, since copying them is slow.
"""

from contextlib import contextmanager
from functools import cache, partial

import _dynet as dy  # `dynet` would fill the memory pools on import
import dynet_config
import torch
from _dynet import affine_transform, cmult, esum, logistic, pick_batch_elem, pick_range, tanh

from examples.benchmarks.suite.case import agreeing

# For values, gradients, parameters and scratch. With autobatching the first two cannot grow.
POOL_MEGABYTES = (2048, 2048, 64, 64)
BY_AGENDA = 1  # batches better than by depth
SMALL = 1000  # nodes, beyond which batching always pays

# Loading DyNet makes the process flush denormal numbers to zero, which would help the others too.
torch.set_flush_denormal(False)


@contextmanager
def flushing_denormals():
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@cache
def start():
    dynet_config.set(mem=",".join(map(str, POOL_MEGABYTES)), autobatch=BY_AGENDA)
    options = dy.DynetParams()
    options.from_config(dynet_config.get())
    options.init()


class TreeLSTM:
    """The weights of ``conv`` and a ``table`` of inputs. Subclasses say how to get the gates."""

    autobatching = True

    def __init__(self, conv, table):
        start()
        self.collection, self.rule = dy.ParameterCollection(), conv.cell.rule
        self.table = self.collection.lookup_parameters_from_numpy(table.detach().numpy())
        self.W_f, self.b_f = map(self.add, self.rule.forget_from_input.parameters())
        self.U_f = self.add(self.rule.forget_from_child.weight)
        self.add_gates(*self.rule.from_input.parameters(), self.rule.from_children.weight)

    def add(self, tensor):
        return self.collection.parameters_from_numpy(tensor.detach().numpy())

    def sweep(self, children, rows):
        """Each node's ``h``, from its children and its row of the table.

        The workloads number parents before their children, which spares DyNet a topological sort.
        """
        gates, U_f = self.gates(rows), self.U_f.expr(update=True)
        h, c, recalled = ([None] * len(rows) for _ in range(3))
        for node in reversed(range(len(rows))):
            own, summary = children[node], None
            if own:
                summary = esum([h[child] for child in own]) if len(own) > 1 else h[own[0]]
            i, o, u, f = gates(node, summary)
            terms = [cmult(logistic(i), tanh(u))]
            for child in own:
                if recalled[child] is None:  # once for all parents of a shared child
                    recalled[child] = U_f * h[child]
                terms.append(cmult(logistic(f + recalled[child]), c[child]))
            c[node] = esum(terms) if own else terms[0]
            h[node] = cmult(logistic(o), tanh(c[node]))
        return h


class ByGate(TreeLSTM):
    """One affine transform for each gate, which is fastest where levels are wide."""

    def add_gates(self, W, b, U):
        chunks = zip(b.chunk(3), W.chunk(3), U.chunk(3), strict=True)
        self.iou = [list(map(self.add, gate)) for gate in chunks]

    def gates(self, rows):
        iou = [[weight.expr(update=True) for weight in gate] for gate in self.iou]
        table, b_f, W_f = self.table, self.b_f.expr(update=True), self.W_f.expr(update=True)

        def at(node, summary):
            x = table[rows[node]]
            if summary is None:
                return *[affine_transform([b, W, x]) for b, W, _ in iou], None
            f = affine_transform([b_f, W_f, x])
            return *[affine_transform([b, W, x, U, summary]) for b, W, U in iou], f

        return at


class Hoisted(TreeLSTM):
    """All inputs are projected at once, which is fastest where levels are narrow."""

    def add_gates(self, W, b, U):
        self.iou = list(map(self.add, (b, W, U)))

    def gates(self, rows):
        b, W, U = (weight.expr(update=True) for weight in self.iou)
        x, H = dy.lookup_batch(self.table, rows), self.rule.from_children.in_channels
        projected = affine_transform([b, W, x])
        forget = affine_transform([self.b_f.expr(update=True), self.W_f.expr(update=True), x])

        def at(node, summary):
            iou, f = pick_batch_elem(projected, node), None
            if summary is not None:
                # Affine transforms are batched only if they share their bias.
                iou, f = iou + U * summary, pick_batch_elem(forget, node)
            i, o = pick_range(iou, 0, H), pick_range(iou, H, 2 * H)
            return i, o, pick_range(iou, 2 * H, 3 * H), f

        return at


class Unbatched(Hoisted):
    """Where a level has only a node or two, the search for batches costs more than it saves."""

    autobatching = False


def children_of(edge_index, num_nodes):
    children = [[] for _ in range(num_nodes)]
    for child, parent in zip(*edge_index.tolist(), strict=True):
        children[parent].append(child)
    return children


class Layer:
    """Every node's state, from ``edge_index``; with ``grad`` also the gradients, that of x too."""

    def __init__(self, form, conv, x, edge_index, grad):
        self.cell, self.edge_index, self.rows = form(conv, x), edge_index, list(range(len(x)))
        self.grad = None if grad is None else self.cell.add(grad.flatten())

    def forward(self):
        dy.renew_cg(autobatching=self.cell.autobatching)
        children = children_of(self.edge_index, len(self.rows))
        return dy.concatenate(self.cell.sweep(children, self.rows))

    def step(self):
        if self.grad is None:
            self.forward().forward()
        else:
            dy.dot_product(self.forward(), dy.const_parameter(self.grad)).backward()


class Model:
    """From single trees, each prepared once, to logits; and a step of DyNet's own Adam."""

    def __init__(self, form, model, trees, y, rate):
        self.cell, self.y = form(model.convs[0], model.encoders["token"].weight), y.tolist()
        self.W, self.b = map(self.cell.add, model.head.parameters())
        self.trees = [(children_of(edges, len(ids)), ids.tolist()) for edges, ids in trees]
        self.trainer = dy.AdamTrainer(self.cell.collection, alpha=rate)
        self.trainer.set_clip_threshold(0)  # no other contender clips
        self.trainer.set_sparse_updates(False)  # every row of the table is in the batch

    def forward(self):
        dy.renew_cg(autobatching=self.cell.autobatching)
        roots = dy.concatenate_to_batch([self.cell.sweep(*tree)[0] for tree in self.trees])
        return affine_transform([self.b.expr(update=True), self.W.expr(update=True), roots])

    def step(self):
        dy.mean_batches(dy.pickneglogsoftmax_batch(self.forward(), self.y)).backward()
        self.trainer.update()


def steps(job, ours, num_nodes, *arguments):
    """The job's step in each form. DyNet never frees parameters, so they are made on first use."""

    def contender(form):
        made = cache(partial(job, form, *arguments))
        return agreeing(
            lambda: ours().flatten(),
            lambda: torch.tensor(made().forward().vec_value()),
            flushing_denormals()(lambda: made().step()),
        )

    forms = {"DyNet": ByGate, "DyNet (hoisted)": Hoisted}
    forms |= {"DyNet (unbatched)": Unbatched} if num_nodes < SMALL else {}
    return {name: contender(form) for name, form in forms.items()}


def layers(conv, x, edge_index, grad=None):
    return steps(Layer, lambda: conv(x, edge_index), len(x), conv, x, edge_index, grad)


def models(model, ours, trees, y, rate):
    return steps(Model, ours, sum(len(tree.tokens) for tree in trees), model, trees, y, rate)
