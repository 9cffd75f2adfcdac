"""The encoders that ``AAN.from_trees`` builds for tokens and for measurements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tann_pyg.data.targets import MISSING
from tann_pyg.nn.encoders.statistics import Survey
from tann_pyg.nn.module_utils import KeepsDoubles, any_hooked
from tann_pyg.utils.arrays import commonest
from tann_pyg.utils.devices import HOST, has_float64
from tann_pyg.utils.seeding import generator
from tann_pyg.utils.transfers import moved, moved_like, upload

# A vocabulary up to this size is taken as closed, like a grammar's node types, and kept whole.
_CLOSED = 256
_MAX_TOKENS = 100_000


class Standardize(KeepsDoubles):
    """Subtracts a mean and divides by a deviation, both fixed by ``fit``.

    They are in double precision, since a time stamp's digits do not survive single, and so stay on
    the host where the device has none. Payloads of the host are then standardised there.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        device = None if has_float64(torch.get_default_device()) else HOST
        self.register_buffer("mean", torch.zeros(channels, dtype=torch.double, device=device))
        self.register_buffer("deviation", torch.ones_like(self.mean))

    def fit(self, x: Tensor) -> "Standardize":
        """Measure each column of ``x``. A constant column is only centred."""
        return self.adopt(Survey().add(x))

    def adopt(self, survey: Survey) -> "Standardize":
        """``fit``, for rows that were surveyed. With one channel, all numbers share its scale."""
        if survey.size:
            self._set(*survey.moments(pooled=len(self.mean) == 1))
        return self

    def _set(self, mean: Tensor, variance: Tensor) -> None:
        if not variance.isfinite().all():
            raise ValueError(
                "Some numbers are too large to be standardised, since their squares overflow. "
                "Divide them by a constant, or take their logarithms."
            )
        deviation = variance.sqrt()
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.where(deviation > 1e-12 * mean.abs(), 1.0))

    def forward(self, x: Tensor) -> Tensor:
        x = x.byte() if x.dtype == torch.bool else x
        if x.is_cpu or not self.mean.is_cpu:
            return (moved(x, self.mean.device) - self.mean) / self.deviation
        # Large numbers cancel exactly against the nearest of their own type, and little is left.
        x = x.float() if x.is_floating_point() else x.long()
        near = self.mean.to(x.dtype)
        parts = [near, (self.mean - near).float(), self.deviation.float()]
        near, rest, deviation = upload(parts, x.device)
        return (x - near - rest) / deviation


class StandardizeInputs(Standardize):
    """A constant column always gives 0. One with outliers is scaled without them, and cut off.

    A ``state_dict`` that has no ``limit`` sets none.
    """

    limit: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("limit", torch.full_like(self.mean, torch.inf))

    def adopt(self, survey: Survey) -> "Standardize":
        if survey.size:
            mean, variance, reach = survey.robust_moments(pooled=len(self.mean) == 1)
            self._set(mean, variance)
            self.limit.copy_(reach / self.deviation.cpu())
        return self

    def forward(self, x: Tensor) -> Tensor:
        x = super().forward(x)
        limit = moved_like(self.limit, x)
        return x.clamp(-limit, limit)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if (mean := state.get(prefix + "mean")) is not None:
            state.setdefault(prefix + "limit", torch.full_like(mean, torch.inf))
        super()._load_from_state_dict(state, prefix, *rest)


class NumericEncoder(nn.Module):
    """A linear map of standardised payloads of one ``shape``."""

    def __init__(self, shape: Sequence[int], hidden_channels: int) -> None:
        super().__init__()
        self.shape = list(shape)
        width = int(np.prod(self.shape))
        # An image or a signal has one scale; each pixel's own would blow up the rarely lit ones.
        self.standardize = StandardizeInputs(width if len(self.shape) < 2 else 1)
        self.linear = nn.Linear(width, hidden_channels)

    @classmethod
    def from_survey(cls, survey: Survey, hidden_channels: int) -> "NumericEncoder":
        """An encoder for payloads like the surveyed ones."""
        encoder = cls(survey.like.shape[1:], hidden_channels)
        deviation = encoder.standardize.adopt(survey).deviation
        # A rare label's column would be blown up; this makes one-hot rows as loud as tokens.
        is_flag = survey.is_flag if len(deviation) > 1 else survey.is_flag.all()
        deviation.masked_fill_(is_flag.to(deviation.device), 1 / 3)
        return encoder

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make an encoder that fits this one's ``state_dict``."""
        return {"shape": self.shape, "hidden_channels": self.linear.out_features}

    def forward(self, x: Tensor) -> Tensor:
        if list(x.shape[1:]) != self.shape:
            raise ValueError(f"A payload must have shape {self.shape}, not {list(x.shape[1:])}.")
        return self.linear(moved_like(self.standardize(x.reshape(len(x), -1)), self.linear.weight))


class TokenEncoder(nn.Module):
    """An embedding that owns its vocabulary. Row 0 stands for every token outside it.

    Args:
        num_tokens: The vocabulary's size.
        hidden_channels: The width of the result.
        dropout: The chance that a token counts as unknown throughout a training batch. Equal
            subtrees stay equal under it.
        magnitude: Whether tokens are plain integers, which may be amounts. The standardised
            value is then encoded as well.
    """

    vocabulary: Tensor
    is_constant: Tensor
    """Whether training had one token alone. Any other is then read as that one."""

    def __init__(
        self, num_tokens: int, hidden_channels: int, dropout: float = 0.0, magnitude: bool = False
    ) -> None:
        super().__init__()
        self.token_dropout = dropout
        self.register_buffer("vocabulary", torch.arange(num_tokens))
        self.register_buffer("is_constant", torch.tensor(False))
        self.embedding = nn.Embedding(num_tokens + 1, hidden_channels)
        self.magnitude = NumericEncoder([], hidden_channels) if magnitude else None
        self.reset_parameters()

    @classmethod
    def from_survey(cls, survey: Survey, hidden_channels: int, dropout: float) -> "TokenEncoder":
        """An encoder for the surveyed tokens.

        A large vocabulary leaves out the tokens of one tree alone, which train the unknown row.
        """
        tokens = survey.tokens
        magnitude = len(tokens) > 0 and not survey.has_text
        if is_open := len(tokens) > _CLOSED:
            kept = commonest(survey.counts, _MAX_TOKENS)
            tokens = tokens[kept[survey.counts[kept] > 1]]
        encoder = cls(len(tokens), hidden_channels, dropout * is_open, magnitude)
        encoder.vocabulary.copy_(torch.from_numpy(tokens))
        encoder.is_constant.fill_(len(survey.tokens) == 1)
        if encoder.magnitude is not None:
            encoder.magnitude.standardize.adopt(survey)
        return encoder

    def reset_parameters(self) -> None:
        nn.init.normal_(self.embedding.weight, std=0.3)
        nn.init.zeros_(self.embedding.weight[0])
        if self.magnitude is not None:
            self.magnitude.linear.reset_parameters()

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make an encoder that fits this one's ``state_dict``."""
        return {
            "num_tokens": len(self.vocabulary),
            "hidden_channels": self.embedding.embedding_dim,
            "dropout": self.token_dropout,
            "magnitude": self.magnitude is not None,
        }

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 1 or (x.is_floating_point() and self.magnitude is None):
            raise ValueError(
                f"A payload must be one token, not {x.dtype} of shape {list(x.shape[1:])}."
            )
        tokens = x.long().contiguous()
        if x.is_floating_point():
            tokens = tokens.where(tokens == x, MISSING)
        tokens = moved(tokens, self.vocabulary.device)
        if size := len(self.vocabulary):
            place = torch.searchsorted(self.vocabulary, tokens).clamp(max=size - 1)
            known = (self.vocabulary[place] == tokens) | self.is_constant
            if self.training and self.token_dropout:
                draws = torch.rand(size, device=tokens.device, generator=generator())
                known &= draws[place] >= self.token_dropout
            rows = (place + 1) * known
        else:
            rows = torch.zeros_like(tokens)
        table = self.embedding  # whose own backward pass is slower than that of index_select
        h = table(rows) if any_hooked([table]) else table.weight.index_select(0, rows)
        return h if self.magnitude is None else h + self.magnitude(x)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if (vocabulary := state.get(prefix + "vocabulary")) is not None:
            state.setdefault(prefix + "is_constant", vocabulary.new_zeros((), dtype=torch.bool))
        super()._load_from_state_dict(state, prefix, *rest)
