"""The definition of a sweep: a memoised recursion over one node at a time, with dense A_c.

It takes a layer's weights by name, and shares no code with the package. PyG's convolutions and
aggregations, and a user's update, are called as they are, on one node's children at a time.
"""

from functools import cache

import torch

# cell -> (mix, update, aggregation upwards, aggregation downwards)
RECIPES = {
    "ran": ("gcn", "rnn", "max", "mean"),
    "raan": ("gat", "rnn", "max", "mean"),
    "lan": ("gcn", "level", "max", "mean"),
    "laan": ("gat", "level", "max", "mean"),
    "gau": ("gcn", "gru", "max", "mean"),
    "gaau": ("gat", "gru", "max", "mean"),
    "egnn_c": ("egnn_c", "gru", "max", "mean"),
    "egnn_a": ("egnn_a", "gru", "max", "mean"),
    "treelstm": ("gcn", "treelstm", "sum", "mean"),
    "nary_treelstm": ("gcn", "nary", "sum", "mean"),
    "dagnn": ("gcn", "dagnn", "sum", "sum"),
}
POSITIONS = 16


def leaky(value):
    return torch.where(value > 0, value, 0.02 * value)


class Oracle:
    """Call it as the layer is called."""

    def __init__(self, layer, mix, update, aggr, downward):
        self.weights = dict(layer.named_parameters())
        self.channels = layer.out_channels
        self.mix_kind, self.update_kind, self.aggr, self.downward = mix, update, aggr, downward

    @classmethod
    def of_cell(cls, layer, cell, downward, aggr=None):
        mix, update, *defaults = RECIPES[cell]
        return cls(layer, mix, update, aggr or defaults[downward], downward)

    def __call__(
        self, x, edge_index, edge_attr=None, sibling_index=None, sibling_attr=None, position=None
    ):
        child, parent = edge_index.tolist()
        below = [[e for e, end in enumerate(parent) if end == node] for node in range(len(x))]
        above = [[e for e, end in enumerate(child) if end == node] for node in range(len(x))]
        place = [below[node].index(e) for e, node in enumerate(parent)]
        place = place if position is None else position.tolist()
        pairs = [] if sibling_index is None else sibling_index.t().tolist()

        @cache
        def depth(node):
            return max((depth(parent[e]) + 1 for e in above[node]), default=0)

        @cache
        def on_links(node):
            """What travels along each link between ``node`` and its children."""
            links = below[node]
            if self.downward:
                rows = [self.gain("gain", place[e]) * state(node) for e in links]
            else:
                rows = [state(child[e]) for e in links]
            if edge_attr is not None:
                rows = [self.cross(row, edge_attr[e]) for row, e in zip(rows, links, strict=True)]
            entries = {
                (links.index(i), links.index(j)): None if sibling_attr is None else sibling_attr[s]
                for s, (i, j) in enumerate(pairs)
                if i in links and i != j
            }
            rows = torch.stack(rows)
            mixed = self.mix(rows[:, : self.channels], entries)
            return dict(zip(links, torch.cat([mixed, rows[:, self.channels :]], 1), strict=True))

        @cache
        def state(node):
            links = above[node] if self.downward else below[node]
            rows = [on_links(parent[e])[e] for e in links]
            return self.step(x[node], rows, [place[e] for e in links], depth(node))

        return torch.stack([state(node)[: self.channels] for node in range(len(x))])

    def linear(self, name, value):
        weight, bias = (self.weights.get(f"cell.{name}.{part}") for part in ("weight", "bias"))
        return value @ weight.t() + (0 if bias is None else bias)

    def norm(self, name, value):
        centred = value - value.mean(-1, keepdim=True)
        unit = centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()
        return unit * self.weights[f"cell.{name}.weight"] + self.weights[f"cell.{name}.bias"]

    def gain(self, name, place):
        return self.weights[f"{name}.logit"][place % POSITIONS].sigmoid()

    def cross(self, row, attr):
        """A weight scales the whole state; features gate and shift ``h``."""
        if "cell.from_edge.weight" not in self.weights:
            return row * attr
        gate, shift = self.linear("from_edge", attr.view(-1)).chunk(2)
        return torch.cat([row[: self.channels] * gate.sigmoid() + shift, row[self.channels :]])

    def mix(self, h, entries):
        kind = self.mix_kind
        if callable(kind):
            return kind(h, entries)
        if kind in ("gcn", "gat"):
            return self.one_mix(kind, "mixer", h, dense(h, entries, 0))
        count = self.weights["cell.mixer.merge.weight"].size(1) // self.channels
        each = {"egnn_c": "gcn", "egnn_a": "gat"}[kind]
        parts = [self.one_mix(each, "mixer.each", h, dense(h, entries, c)) for c in range(count)]
        return leaky(self.norm("mixer.norm", self.linear("mixer.merge", torch.cat(parts, 1))))

    def one_mix(self, kind, name, h, matrix):
        """``matrix[i, j]`` weighs the edge from child ``i`` to child ``j``."""
        if kind == "gcn":
            scale = torch.diag(matrix.abs().sum(0) ** -0.5)
            return scale @ matrix.t() @ scale @ h
        as_target, as_source = self.weights[f"cell.{name}.attention"]
        alpha = matrix.t() * leaky((h @ as_target)[:, None] + (h @ as_source)[None, :]).exp()
        return alpha / alpha.abs().sum(1, keepdim=True) @ h

    def summary(self, aggr, name, rows, places):
        if isinstance(aggr, list):
            parts = [
                self.summary(each, f"{name}.readouts.{number}", rows, places)
                for number, each in enumerate(aggr)
            ]
            return self.linear(f"{name}.back", torch.cat(parts))
        if callable(aggr):
            result = aggr(rows)
            return result if len(result) == rows.size(1) else self.linear(f"{name}.back", result)
        if aggr in ("position", "position_mean"):
            gains = torch.stack([self.gain(f"cell.{name}.gain", place) for place in places])
            return (gains * rows).sum(0) / (1 if aggr == "position" else len(rows))
        # amax and amin share the gradient equally among ties.
        return {"sum": rows.sum, "mean": rows.mean, "max": rows.amax, "min": rows.amin}[aggr](0)

    def step(self, x, rows, places, depth):
        kind = self.update_kind
        if kind in ("treelstm", "nary"):
            recall = self.child_sum if kind == "treelstm" else self.n_ary
            h, kept = recall(self.linear("rule.forget_from_input", x), rows, places)
            gates = self.linear("rule.from_input", x) + self.linear("rule.from_children", h)
            i, o, u = gates.chunk(3)
            c = i.sigmoid() * u.tanh() + kept
            return torch.cat([o.sigmoid() * c.tanh(), c])

        m = x.new_zeros(self.channels)
        if rows:
            rows = torch.stack(rows)
            if kind == "dagnn":
                rows = self.linear("rule.key", rows).softmax(0) * rows
            m = self.summary(self.aggr, "readout", rows, places)
        if callable(kind):
            return kind(x[None], m[None])[0]
        rule = "rule"
        if kind == "level":
            last = max(int(name.split(".")[2]) for name in self.weights if ".levels." in name)
            rule = f"levels.{min(depth, last)}.rule"
        w_x, u_m = self.linear(f"{rule}.from_input", x), self.linear(f"{rule}.from_children", m)
        if kind in ("gru", "dagnn"):
            (w_r, w_z, w_n), (u_r, u_z, u_n) = w_x.chunk(3), u_m.chunk(3)
            r, z = (w_r + u_r).sigmoid(), (w_z + u_z).sigmoid()
            n = self.norm("rule.norm", w_n + r * u_n).tanh()
            return n + z * (m - n)
        h = leaky(self.norm(f"{rule}.norm", w_x + u_m))
        if kind == "mlp":
            return leaky(self.linear("rule.second", h))
        return torch.cat([h, h.new_zeros(self.channels - len(h))])

    def child_sum(self, w_f, rows, places):
        if not rows:
            return torch.zeros_like(w_f), 0
        messages = []
        for h, c in (row.chunk(2) for row in rows):
            f = (w_f + self.linear("rule.forget_from_child", h)).sigmoid()
            messages.append(torch.cat([h, f * c]))
        return self.summary(self.aggr, "readout", torch.stack(messages), places).chunk(2)

    def n_ary(self, w_f, rows, places):
        arity = len(self.weights["cell.rule.forget_from_child.weight"]) // self.channels
        slots = [w_f.new_zeros(2 * self.channels)] * arity
        for row, place in zip(rows, places, strict=True):
            slots[place] = slots[place] + row / (len(rows) if self.aggr == "mean" else 1)
        hs, cs = zip(*(slot.chunk(2) for slot in slots), strict=True)
        u_f = self.linear("rule.forget_from_child", torch.cat(hs)).chunk(arity)
        return torch.cat(hs), sum((w_f + u_f[k]).sigmoid() * cs[k] for k in range(arity))


def dense(h, entries, channel):
    """One channel of ``A + I``."""
    matrix = torch.eye(len(h), dtype=h.dtype)
    for (i, j), value in entries.items():
        matrix[i, j] = 1 if value is None else value.view(-1)[channel]
    return matrix


def convolution(conv, argument=None, width=None):
    """A mix that runs ``conv`` on one parent's children, with A_c's values as ``argument``."""

    def mix(h, entries):
        index = torch.tensor(list(entries), dtype=torch.long).view(-1, 2).t()
        if argument is None:
            return conv(h, index)
        shape = (0,) if width is None else (0, width)
        values = torch.stack(list(entries.values())) if entries else h.new_zeros(shape)
        return conv(h, index, **{argument: values})

    return mix


def aggregation(module):
    """A readout that gives ``module`` one node's messages and nothing else."""
    return lambda rows: module(rows, torch.zeros(len(rows), dtype=torch.long), dim_size=1)[0]
