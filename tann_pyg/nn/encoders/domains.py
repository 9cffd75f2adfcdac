"""From a batch's payloads to the inputs of its nodes or links."""

from itertools import chain

import torch
from torch import Tensor, nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.payloads import has_ids
from tann_pyg.data.ragged import padded, steps_of
from tann_pyg.data.structure import Structure
from tann_pyg.nn.encoders.basic import NumericEncoder, TokenEncoder
from tann_pyg.nn.encoders.convolutional import M5
from tann_pyg.nn.encoders.frozen import call_encoder
from tann_pyg.utils.arrays import Array, is_identity, kept_columns, take_rows, to_array
from tann_pyg.utils.devices import has_float64
from tann_pyg.utils.transfers import mirror, moved


class EncoderError(ValueError, RuntimeError):
    """An encoder could not read its domain's payloads."""


def encode_domain(
    structure: Structure,
    domain: str,
    encoder: nn.Module,
    bias: Tensor,
    wanted: Array | None,
    size: int,
) -> tuple[Tensor, Array]:
    """One call of the encoder: its results plus the ``bias``, and the input that each adds to.

    The inputs are those of the ``wanted`` ones among ``size`` owners, or else of all.
    """
    store, tree = structure.batch[domain], structure.tree
    known, pairs = tree.shared_payload(domain)
    chosen, owners = to_array(pairs)
    if wanted is not None:
        used, owners = kept_columns(owners, wanted, size)
        chosen = chosen[used]
    rows = None if is_identity(chosen, known.size(0)) else chosen
    if tree.is_ragged(domain):
        lengths, places = take_rows(known, rows), torch.from_numpy(chosen)
        x = padded(lengths, steps_of(known, store["ragged_steps"], places))
        [lengths] = mirror([lengths], bias.device)
    else:
        x, lengths = take_rows(store["x"], rows), None
    _refuse_text(tree, domain, encoder)
    # Large numbers come in double precision, which is for encoders that can use it.
    if x.dtype == torch.double and not any(
        tensor.dtype == torch.double for tensor in chain(encoder.buffers(), encoder.parameters())
    ):
        x = x.to(bias.dtype)
    if x.dtype != torch.double or has_float64(bias.device):
        x = moved(x, bias.device)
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


def _refuse_text(tree: NeuroTree, domain: str, encoder: nn.Module) -> None:
    """A built-in encoder of amounts would take the id of a text for a number."""
    reads_amounts = isinstance(encoder, NumericEncoder | M5) or (
        isinstance(encoder, TokenEncoder) and encoder.magnitude is not None
    )
    x = tree[domain]["ragged_steps" if tree.is_ragged(domain) else "x"]
    if reads_amounts and has_ids(x) and (strings := tree.string_table).has_text(x):
        raise ValueError(
            f"The domain {domain!r} held numbers when the model was made, but now holds the "
            f"text {strings[int(x.max())]!r:.40}. Convert it to a number."
        )
