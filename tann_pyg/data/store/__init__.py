"""How a data set keeps its trees: as columns, in memory or in a mapped file."""
