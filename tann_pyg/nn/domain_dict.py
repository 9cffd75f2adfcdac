"""Modules by the name of their domain."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import cast
from urllib.parse import quote, unquote

from torch import nn


class DomainDict[Member: nn.Module](nn.Module):
    """A ``ModuleDict`` for any names: ``type``, ``keys`` and ``a.b`` all break the plain one."""

    def __init__(self, modules: Mapping[str, Member]) -> None:
        super().__init__()
        for domain, module in modules.items():
            self[domain] = module

    @staticmethod
    @lru_cache(maxsize=4096)
    def key(domain: str) -> str:
        """The name in a ``state_dict``: ``<domain>``, with dots and other signs escaped."""
        return f"<{quote(domain, errors='surrogatepass').replace('.', '%2E')}>"

    def __getitem__(self, domain: str) -> Member:
        return cast(Member, self._modules[self.key(domain)])

    def __setitem__(self, domain: str, module: Member) -> None:
        self.add_module(self.key(domain), module)

    def items(self) -> Iterator[tuple[str, Member]]:
        return ((domain, self[domain]) for domain in self)

    def __contains__(self, domain: str) -> bool:
        return self.key(domain) in self._modules

    def __iter__(self) -> Iterator[str]:
        return (unquote(key[1:-1], errors="surrogatepass") for key in self._modules)

    def __len__(self) -> int:
        return len(self._modules)
