"""The native sweep: a cell is traced once, and one compiled kernel runs all its levels.

In the order in which to read them:

- ``runner`` decides whether a call can run natively, and keeps the programs; ``snapshot`` notices
  when one is out of date.
- ``tracer`` runs a step on a tiny graph. ``recorder`` sends each of torch's operators to a rule in
  ``lowering``, by way of ``rewrites``. The rules keep ``shadows`` and make ``values``.
- ``program`` orders those, and ``assembler`` encodes them.
- ``function`` joins autograd, ``buffers`` lays out one graph, and ``tiles`` cuts it into tasks.
- ``kernel`` runs the tasks on torch's threads. Its ``operations`` and ``products`` are written
  on ``vectors`` and ``pointers``.
"""
