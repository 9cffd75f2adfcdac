"""From a batch's payloads to the inputs of its nodes or links."""

from itertools import chain

import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.arrays import Array, is_identity, kept_columns, to_array
from tann_pyg.data.payloads import has_ids
from tann_pyg.data.ragged import padded, steps_of
from tann_pyg.nn.encoders import NumericEncoder, TokenEncoder
from tann_pyg.nn.frozen import call_encoder
from tann_pyg.nn.paper_encoders import M5


class EncoderError(ValueError, RuntimeError):
    """An encoder could not read its domain's payloads."""


def encode_domain(
    batch: NeuroTree, domain: str, encoder: nn.Module, bias: Tensor, wanted: Array | None, size: int
) -> tuple[Tensor, Array]:
    """One call of the encoder: its results plus the ``bias``, and the input that each adds to.

    The inputs are those of the ``wanted`` ones among ``size`` owners, or else of all.
    """
    x, pairs = batch.shared_payload(domain)
    chosen, owners = to_array(pairs)
    if wanted is not None:
        used, owners = kept_columns(owners, wanted, size)
        chosen = chosen[used]
    rows, lengths = torch.as_tensor(chosen, device=x.device), None
    if batch.is_ragged(domain):
        lengths = x[rows]
        x = padded(lengths, steps_of(x, batch[domain]["ragged_steps"], rows))
    elif not is_identity(chosen, x.size(0)):
        x = x.index_select(0, rows)
    _refuse_text(batch, domain, encoder, x)
    # Large numbers come in double precision, which is for encoders that can use it.
    if x.dtype == torch.double and not any(
        tensor.dtype == torch.double for tensor in chain(encoder.buffers(), encoder.parameters())
    ):
        x = x.to(bias.dtype)
    try:
        h = call_encoder(encoder, x, lengths)
    except torch.OutOfMemoryError:
        raise
    except (IndexError, RuntimeError, ValueError) as error:
        raise EncoderError(
            f"The encoder of domain {domain!r} failed: {str(error).rstrip('.')}. "
            f"Its payloads have shape {list(x.shape[1:])}."
        ) from error
    shape = [x.size(0), bias.size(0)]
    if not isinstance(h, Tensor) or list(h.shape) != shape:
        found = list(h.shape) if isinstance(h, Tensor) else f"a {type(h).__name__}"
        raise EncoderError(
            f"The encoder of domain {domain!r} must return shape {shape}, but returned {found}."
        )
    return h + bias, owners


def _refuse_text(batch: NeuroTree, domain: str, encoder: nn.Module, x: Tensor) -> None:
    """A built-in encoder of amounts would take the id of a text for a number."""
    reads_amounts = isinstance(encoder, NumericEncoder | M5) or (
        isinstance(encoder, TokenEncoder) and encoder.magnitude is not None
    )
    if reads_amounts and has_ids(x) and (strings := batch.string_table).has_text(x):
        raise ValueError(
            f"The domain {domain!r} held numbers when the model was made, but now holds the "
            f"text {strings[int(x.max())]!r:.40}. Convert it to a number."
        )
