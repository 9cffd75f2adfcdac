"""Containers of experts. Each is called as ``experts(x, expert, rows)``.

That sends row ``rows[k]`` of ``x`` through the expert ``expert[k]``, and returns the results in
that order. ``rows=None`` stands for every row once.
"""

from tann_pyg.nn.experts.bank import MLPBank
from tann_pyg.nn.experts.expert_list import ExpertList
from tann_pyg.nn.experts.row_adam import RowAdam
from tann_pyg.nn.experts.sparse_rows import SparseRows

__all__ = ["ExpertList", "MLPBank", "RowAdam", "SparseRows"]
