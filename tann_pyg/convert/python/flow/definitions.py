"""The values that reach each read, found as for static single assignment (Cytron et al. 1991)."""

from collections.abc import Iterable
from typing import NamedTuple

from tann_pyg.convert.python.flow.blocks import BIND, DELETE, INHERIT, READ, Blocks, Value
from tann_pyg.convert.python.flow.dominance import find_dominance
from tann_pyg.convert.python.flow.scopes import Scope, Sources, Variable

FAN = 8  # more sources than this are gathered under one node
# A value's load is the number of chains of reads below it, each counted _GROWTH times more for
# every link. The limit thus bounds both the depth of a tree and the sums that a sweep forms.
_GROWTH = 1.5
_MAX_LOAD = 50_000


class Proxy(NamedTuple):
    """Stands for several sources. A join has them as children; a carried one gets them by A_c."""

    carried: bool
    block: int
    sources: dict[int, None]


class Definitions:
    """Follows the variables down the dominator tree.

    A *source* is a syntax node's number, or ``~i`` for ``proxies[i]``. A read gets as children
    only values that the walk has already passed, so there is no cycle. Others are carried.

    Attributes:
        reaching: The sources of each of ``blocks.reads``.
        variables: The variable of each read.
    """

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.proxies: list[Proxy] = []
        self.reaching: list[Sources] = [()] * len(blocks.reads)
        self.variables: list[Variable] = [Variable(0)] * len(blocks.reads)
        self._read_loads = [0.0] * len(blocks.reads)
        self._loads: dict[int, float] = {}
        self._shared: dict[int, Sources] = {}
        self._block = 0
        # For each segment where paths meet: the sources that each variable arrives with.
        self._arrivals: dict[int, dict[Variable, dict[int, None]]] = {}
        self._changes: list[Variable] = []
        self._seen: dict[int, int] = {}  # how many changes there were at the last arrival
        self._entering: list[tuple[int, Sources]] = []
        self._walk()
        # What a loop's head has as children already need not be carried round to it.
        for carried, sources in self._entering:
            for source in sources:
                self.proxies[~carried].sources.pop(source, None)

    def _walk(self) -> None:
        blocks, arrivals, changes = self.blocks, self._arrivals, self._changes
        entries = {
            segment
            for segment, block in enumerate(blocks.block_of)
            if not blocks.before[segment] and blocks.kinds[block] == "Entry"
        }
        dominance = find_dominance(blocks.before, entries)
        for variable in self._count_bindings():
            if variable.read:
                for join in dominance.meetings(variable.segments, variable.read):
                    arrivals.setdefault(join, {})[variable] = {}

        undo: list[tuple[Variable, Sources]] = []
        waiting = [0]
        while waiting:
            segment = waiting.pop()
            if segment < 0:  # back to the state in which ``undo`` had this length
                for variable, sources in reversed(undo[~segment:]):
                    variable.sources = sources
                    changes.append(variable)
                del undo[~segment:]
                continue
            self._block = blocks.block_of[segment]
            start = len(undo)
            if segment in arrivals:
                self._meet(segment, undo)
            self._run(segment, undo)
            for join in dominance.joins[segment]:
                if join in arrivals:
                    self._arrive(join)
            if len(undo) > start:
                waiting.append(~start)
            waiting += reversed(dominance.dominated[segment])

    def _count_bindings(self) -> list[Variable]:
        """Tell each variable where it is bound and read; list those that their own frame binds."""
        variables = []
        for segment, events in enumerate(self.blocks.events):
            for action, scope, name, _ in events:
                if action in (READ, INHERIT):
                    variable = scope[name] if action == READ else scope.module[name]
                    if segment not in variable.segments[-1:] and variable.frame == scope.frame:
                        variable.read.append(segment)
                if action != READ:
                    variable = scope[name]
                    variable.pending += action == BIND
                    if variable.frame != scope.frame:
                        variable.escaped = True
                        continue
                    if not variable.segments:
                        variables.append(variable)
                    variable.segments.append(segment)
        return variables

    def _run(self, segment: int, undo: list[tuple[Variable, Sources]]) -> None:
        loads = self._loads
        for action, scope, name, detail in self.blocks.events[segment]:
            variable = scope[name]
            if action == READ:
                own = variable.frame == scope.frame and not variable.escaped
                sources = variable.sources if own else self._look_up(variable, scope)
                self.reaching[detail], self.variables[detail] = sources, variable
                if len(sources) == 1:
                    self._read_loads[detail] = loads[sources[0]]
                elif sources:
                    self._read_loads[detail] = sum(map(loads.__getitem__, sources))
                continue
            if action == BIND:
                sources = self._share(detail)
                self._publish(variable, sources[0], scope)
            else:
                sources = () if action == DELETE else self._look_up(scope.module[name], scope)
            if variable.frame == scope.frame:
                undo.append((variable, variable.sources))
                self._changes.append(variable)
                variable.sources = sources

    # Within a frame

    def _arrive(self, join: int) -> None:
        """Note the sources on one way into a join: only those that changed since the last way."""
        arrivals, changes = self._arrivals[join], self._changes
        seen = self._seen.get(join)
        self._seen[join] = len(changes)
        few = seen is not None and len(changes) - seen < len(arrivals)
        for variable in changes[seen:] if few else arrivals:
            if (found := arrivals.get(variable)) is not None:
                for source in variable.sources:
                    found[source] = None

    def _meet(self, join: int, undo: list[tuple[Variable, Sources]]) -> None:
        """All ways in have been walked, but for those that come round a loop."""
        arrivals = self._arrivals[join]
        is_loop = max(self.blocks.before[join]) >= join
        for variable, found in arrivals.items():
            undo.append((variable, variable.sources))
            self._changes.append(variable)
            variable.sources = self._gather(found)
            if is_loop:
                carried = self._carry()
                arrivals[variable] = self.proxies[~carried].sources
                variable.sources += (carried,)
                self._entering.append((carried, variable.sources))

    # Between frames, where the order of running is unknown

    def _look_up(self, variable: Variable, scope: Scope) -> Sources:
        if variable.frame != scope.frame:
            if len(variable.bound) > FAN:
                variable.bound = list(self._gather(variable.bound))
            if not variable.pending:
                return tuple(variable.bound)
            if variable.later is None:
                variable.later = self._carry()
            return (*variable.bound, variable.later)
        return (
            (*variable.sources, self._outside(variable)) if variable.escaped else variable.sources
        )

    def _publish(self, variable: Variable, source: int, scope: Scope) -> None:
        variable.pending -= 1
        if source not in variable.bound[-1:]:
            variable.bound.append(source)
        if variable.later is not None:
            self.proxies[~variable.later].sources[source] = None
        if variable.frame != scope.frame:
            self.proxies[~self._outside(variable)].sources[source] = None

    def _outside(self, variable: Variable) -> int:
        if variable.outside is None:
            variable.outside = self._carry()
        return variable.outside

    # Keeping the tree small and shallow

    def _share(self, value: Value) -> Sources:
        node, start, stop = value
        if node not in self._shared:
            self._shared[node] = (self._limit(node, sum(self._read_loads[start:stop])),)
        return self._shared[node]

    def _gather(self, sources: dict[int, None] | list[int]) -> Sources:
        if len(sources) <= FAN:
            return tuple(sources)
        self.proxies.append(Proxy(False, self._block, dict.fromkeys(sources)))
        return (self._limit(-len(self.proxies), sum(map(self._loads.__getitem__, sources))),)

    def _limit(self, source: int, below: float) -> int:
        load = self._loads[source] = 1 + _GROWTH * below
        return source if load <= _MAX_LOAD else self._carry([source])

    def _carry(self, sources: Iterable[int] = ()) -> int:
        self.proxies.append(Proxy(True, self._block, dict.fromkeys(sources)))
        self._loads[-len(self.proxies)] = 1
        return -len(self.proxies)
