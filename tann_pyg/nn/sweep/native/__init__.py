"""The native sweep: a cell is traced once, and one compiled kernel runs all its levels.

In the order in which to read them:

- ``runner`` decides whether a call can run natively, and keeps the programs; ``snapshot`` notices
  when one is out of date, with the help of ``bytecode``, and ``twins`` copies a layer.
- ``tracer`` runs a step on a tiny graph. ``recorder`` sends each of torch's operators to a rule in
  ``lowering``, by way of ``rewrites``. The rules keep ``shadows``, and make ``values`` from the
  ``operations``.
- ``program`` orders those, and ``assembler`` encodes them as ``records``.
- ``function`` joins autograd. For one graph, ``layout`` makes the indices, ``tiles`` the tasks, and
  ``buffers`` the memory.
- ``cpu`` has the kernel, which runs the records.
"""
