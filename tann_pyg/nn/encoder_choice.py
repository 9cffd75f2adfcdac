"""Which built-in encoder reads a domain."""

from torch import nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.ragged import are_tokens
from tann_pyg.nn.encoders import NumericEncoder, TokenEncoder
from tann_pyg.nn.paper_encoders import M5, LeNet5, TextCNN

BUILT_IN = {kind.__name__: kind for kind in (NumericEncoder, TokenEncoder, LeNet5, M5, TextCNN)}
_NAMES = ("lenet5", "m5", "text_cnn")


def make_encoder(
    batch: NeuroTree, domain: str, name: str | None, hidden_channels: int, token_dropout: float
) -> nn.Module:
    """The encoder of that ``name``, made for the payloads of the training ``batch``.

    By default single integers are tokens, and everything else is a measurement. Ragged tokens are
    a text, and ragged measurements a sound.
    """
    if name is not None and name not in _NAMES:
        raise ValueError(
            f"Unknown encoder {name!r} for the domain {domain!r}. Choose one of "
            f"{', '.join(_NAMES)}, or pass a module."
        )
    x, tree, strings = batch[domain]["x"], batch[domain]["batch"], batch.string_table
    is_ragged = batch.is_ragged(domain)
    if is_ragged:
        x, tree = batch[domain]["ragged_steps"], tree.repeat_interleave(x)
    elif name in ("m5", "text_cnn") and x.dim() > 1:
        x, tree = x.flatten(0, 1), tree.repeat_interleave(x.size(1))
    if x.is_complex() or not x.shape[1:].numel():
        raise ValueError(
            f"No built-in encoder reads a payload of {x.dtype} and shape {list(x.shape[1:])}, as "
            f"in the domain {domain!r}. Give it one real number at least, or pass an encoder of "
            "your own."
        )
    if name is None and is_ragged:
        name = "text_cnn" if are_tokens(x) else "m5"
    if name == "lenet5":
        if x.dim() == 4 and x.size(1) > 4 >= x.size(3):
            raise ValueError(
                f"The images of domain {domain!r} have shape {list(x.shape[1:])}, but channels go "
                "first. Use image.permute(2, 0, 1)."
            )
        return LeNet5.from_payloads(x, hidden_channels)
    if name == "m5":
        width = x.shape[1:].numel()
        return M5(hidden_channels, width, 80 if width == 1 else 3)
    if name == "text_cnn":
        return TextCNN.from_payloads(
            x.long().flatten(), tree, strings, hidden_channels, token_dropout
        )
    if x.dim() == 1 and not x.is_floating_point():
        return TokenEncoder.from_payloads(x.long(), tree, strings, hidden_channels, token_dropout)
    return NumericEncoder.from_payloads(x, hidden_channels)
