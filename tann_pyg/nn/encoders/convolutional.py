"""The Association Networks paper's encoders for images, sound and text.

Each treats a payload by itself: none has batch statistics, and padding changes no result.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tann_pyg.data.ragged import step_mask
from tann_pyg.nn.encoders.basic import Standardize, TokenEncoder
from tann_pyg.nn.encoders.statistics import Survey
from tann_pyg.nn.ops.linear_max import segment_argmax
from tann_pyg.nn.ops.weighted_sums import runs_of
from tann_pyg.utils.arrays import offsets, ranges, to_array, to_tensors
from tann_pyg.utils.transfers import moved_like


class LeNet5(nn.Module):
    """LeCun et al. 1998, for images ``[H, W]`` or ``[in_channels, H, W]`` from 12 x 12 up."""

    def __init__(self, hidden_channels: int, in_channels: int = 1) -> None:
        super().__init__()
        self.standardize = Standardize(1)
        self.first = nn.Conv2d(in_channels, 6, 5, padding=2)
        self.second = nn.Conv2d(6, 16, 5)
        self.third = nn.Linear(16 * 5 * 5, hidden_channels)

    @classmethod
    def from_survey(cls, survey: Survey, hidden_channels: int) -> "LeNet5":
        """An encoder for images with the surveyed channels and scale."""
        encoder = cls(hidden_channels, survey.like.size(1) if survey.like.dim() == 4 else 1)
        encoder.standardize.adopt(survey)
        return encoder

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make an encoder that fits this one's ``state_dict``."""
        return {"hidden_channels": self.third.out_features, "in_channels": self.first.in_channels}

    def forward(self, x: Tensor) -> Tensor:
        images, channels = x[:, None] if x.dim() == 3 else x, self.first.in_channels
        if images.dim() != 4 or images.size(1) != channels or min(images.shape[2:]) < 12:
            raise ValueError(
                f"An image must have shape [{channels}, H, W], with H and W at least 12, "
                f"not {list(x.shape[1:])}."
            )
        h = moved_like(self.standardize(images), self.first.weight)
        for conv in (self.first, self.second):
            # Pooling is several times faster with the channels last.
            h = F.max_pool2d(conv(h).contiguous(memory_format=torch.channels_last), 2).relu()
        if h.shape[2:] != (5, 5):
            h = _averaged(h, 5)
        return self.third(h.flatten(1)).relu()


class M5(nn.Module):
    """Dai et al. 2017 with group norm, for sounds ``[T]`` or frames ``[T, in_channels]``.

    Args:
        hidden_channels: The width of the result.
        in_channels: The numbers in one step.
        kernel_size: The steps that the first filters span; they move by a fifth of that. 80 suits
            raw sound at 8 kHz.
        channels: The number of first filters.
    """

    def __init__(
        self, hidden_channels: int, in_channels: int = 1, kernel_size: int = 80, channels: int = 32
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        widths = [channels, channels, 2 * channels, 2 * channels]
        inputs = [kernel_size * in_channels, *(3 * width for width in widths[:-1])]
        # With no bias before the first norm, loudness changes nothing.
        self.filters = nn.ModuleList(
            nn.Linear(*sizes, bias=False) for sizes in zip(inputs, widths, strict=True)
        )
        self.norms = nn.ModuleList(_GroupNorm(width) for width in widths)
        self.linear = nn.Linear(widths[-1], hidden_channels)
        self._arguments = {
            "hidden_channels": hidden_channels,
            "in_channels": in_channels,
            "kernel_size": kernel_size,
            "channels": channels,
        }

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make an encoder that fits this one's ``state_dict``."""
        return self._arguments

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        in_channels = self._arguments["in_channels"]
        if x.dim() < 2 or x.shape[2:].numel() != in_channels:
            raise ValueError(
                f"A sound must have shape [T, {in_channels}], not {list(x.shape[1:])}."
            )
        h = x.reshape(*x.shape[:2], -1).to(self.linear.weight.dtype)
        if lengths is None:
            lengths = torch.full([len(x)], x.size(1), device=x.device)
        size, stride = self.kernel_size, max(self.kernel_size // 5, 1)
        for filters, norm in zip(self.filters, self.norms, strict=True):
            lengths = _divided(lengths, stride)
            h = norm(filters(_windows(h, size, stride)), lengths).relu()
            h = F.pad(h, (0, 0, 0, -h.size(1) % 4)).unflatten(1, (-1, 4)).max(dim=2).values
            lengths, size, stride = _divided(lengths, 4), 3, 1
        return self.linear(h.sum(dim=1) / lengths[:, None])


class TextCNN(nn.Module):
    """Kim 2014, for texts ``[T]`` of tokens: filters over 3, 4 and 5 words, and their maxima.

    Args:
        hidden_channels: The width of the result.
        tokens: Embeds a vector of tokens: a ``TokenEncoder``, an ``nn.Embedding`` (pretrained,
            say), or the arguments of a ``TokenEncoder``.
        channels: The number of filters of each size.
    """

    def __init__(
        self, hidden_channels: int, tokens: nn.Module | dict[str, Any], channels: int = 64
    ) -> None:
        super().__init__()
        self.tokens = TokenEncoder(**tokens) if isinstance(tokens, dict) else tokens
        width = next(m for m in self.tokens.modules() if isinstance(m, nn.Embedding)).embedding_dim
        self.convs = nn.ModuleList(nn.Conv1d(width, channels, n, padding=n - 1) for n in (3, 4, 5))
        self.linear = nn.Linear(3 * channels, hidden_channels)

    @classmethod
    def from_survey(cls, survey: Survey, hidden_channels: int, dropout: float) -> "TextCNN":
        """An encoder for texts of the surveyed tokens; see ``TokenEncoder.from_survey``."""
        tokens = TokenEncoder.from_survey(survey, 64, dropout)
        tokens.magnitude = None
        # The maxima over many loud random words would drown the few that matter.
        nn.init.normal_(tokens.embedding.weight[1:], std=0.05)
        return cls(hidden_channels, tokens)

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to make an encoder that fits this one's ``state_dict``."""
        assert isinstance(self.tokens, TokenEncoder)
        return {
            "hidden_channels": self.linear.out_features,
            "tokens": self.tokens.arguments(),
            "channels": self.linear.in_features // 3,
        }

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        if x.dim() != 2 or x.is_floating_point():
            raise ValueError(f"A text must be a row of tokens, not {x.dtype} {list(x.shape[1:])}.")
        # The texts stand in one line with gaps between them, so no work goes into padding.
        counts = np.full(len(x), x.size(1)) if lengths is None else to_array(lengths)
        ptr = offsets(counts + _GAP)
        given = ranges(np.arange(len(x)) * x.size(1), counts)
        steps, places = to_tensors([given, ranges(ptr[:-1] + _GAP, counts)], x)
        words, size = self.tokens(x.reshape(-1).index_select(0, steps)), int(ptr[-1])
        # Each new length costs the convolutions a set-up, so there are few.
        rounded = size + -size % 2 ** max(size.bit_length() - 4, 0)
        line = words.new_zeros(rounded + _GAP, words.size(1)).index_copy_(0, places, words)
        # One convolution with the channels last, so that nothing is transposed.
        convs: list[Any] = list(self.convs)
        weight = torch.cat([F.pad(c.weight, (_GAP + 1 - c.weight.size(2), 0)) for c in convs])
        bias = torch.cat([conv.bias for conv in convs])
        found = F.conv2d(line[None, None].permute(0, 3, 1, 2), weight[:, :, None], bias)
        found = found.permute(0, 2, 3, 1).reshape(rounded, -1)
        best = segment_argmax(found, np.arange(size), runs_of(ptr), len(x))
        return self.linear(found.gather(0, best).relu())


_GAP = 4  # one less than the widest filter


class _GroupNorm(nn.Module):
    """Group norm over the first ``lengths`` steps of ``[rows, T, C]``; later steps become 0."""

    def __init__(self, channels: int, groups: int = 4) -> None:
        super().__init__()
        self.groups = groups if channels % groups == 0 else 1
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, h: Tensor, lengths: Tensor) -> Tensor:
        mask = step_mask(lengths, h.size(1))[:, :, None]
        h = h * mask

        def mean(values: Tensor) -> Tensor:
            grouped = (values.sum(dim=1) / lengths[:, None]).view(len(h), self.groups, -1)
            return grouped.mean(dim=2, keepdim=True).expand_as(grouped).reshape(len(h), 1, -1)

        centre = mean(h)
        gain = self.weight * ((mean(h * h) - centre * centre).clamp(min=0) + 1e-10).rsqrt()
        return torch.addcmul(self.bias - centre * gain, h, gain) * mask


def _averaged(h: Tensor, size: int) -> Tensor:
    """``F.adaptive_avg_pool2d``, which Apple's GPUs have only for sides that ``size`` divides."""
    if h.is_cpu:
        return F.adaptive_avg_pool2d(h, size)
    rows, columns = (
        moved_like(F.adaptive_avg_pool1d(torch.eye(side, device="cpu"), size), h)
        for side in h.shape[2:]
    )
    return rows.t() @ h @ columns


def _windows(h: Tensor, size: int, stride: int) -> Tensor:
    """``[rows, ceil(T / stride), size * C]``, centred, with zeros beyond the ends."""
    before = (size - stride) // 2
    after = size - stride - before + -h.size(1) % stride
    width = h.size(2)
    return F.pad(h, (0, 0, before, after)).flatten(1).unfold(1, size * width, stride * width)


def _divided(lengths: Tensor, stride: int) -> Tensor:
    return (-(-lengths // stride)).clamp(min=1)
