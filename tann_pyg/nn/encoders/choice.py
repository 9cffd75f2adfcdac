"""Which built-in encoder reads a domain."""

from torch import nn

from tann_pyg.data import NeuroTree
from tann_pyg.data.ragged import are_tokens
from tann_pyg.nn.encoders.basic import NumericEncoder, TokenEncoder
from tann_pyg.nn.encoders.convolutional import M5, LeNet5, TextCNN
from tann_pyg.nn.encoders.statistics import Survey

BUILT_IN = {kind.__name__: kind for kind in (NumericEncoder, TokenEncoder, LeNet5, M5, TextCNN)}
_NAMES = ("lenet5", "m5", "text_cnn")


class EncoderChoice:
    """Sees a domain's training payloads, and then makes the encoder of that ``name`` for them.

    By default single integers are tokens, and everything else is a measurement. Ragged tokens are
    a text, and ragged measurements a sound.
    """

    def __init__(self, domain: str, name: str | None) -> None:
        if name is not None and name not in _NAMES:
            raise ValueError(
                f"Unknown encoder {name!r} for the domain {domain!r}. Choose one of "
                f"{', '.join(_NAMES)}, or pass a module."
            )
        self._domain, self._name, self._survey = domain, name, Survey()

    def see(self, batch: NeuroTree) -> None:
        """Take in a batch that has the domain."""
        store, is_ragged = batch[self._domain], batch.is_ragged(self._domain)
        x, tree = store["x"], store["batch"]
        if is_ragged:
            x, tree = store["ragged_steps"], tree.repeat_interleave(x)
        elif self._name in ("m5", "text_cnn") and x.dim() > 1:
            x, tree = x.flatten(0, 1), tree.repeat_interleave(x.size(1))
        if x.is_complex() or not x.shape[1:].numel():
            raise ValueError(
                f"No built-in encoder reads a payload of {x.dtype} and shape {list(x.shape[1:])}, "
                f"as in the domain {self._domain!r}. Give it one real number at least, or pass an "
                "encoder of your own."
            )
        if self._name is None and is_ragged:
            self._name = "text_cnn" if are_tokens(x) else "m5"
        if self._name == "m5":
            self._survey.add(x[:0])  # only the shape matters
        else:
            self._survey.add(x, batch.string_table, tree)

    def make(self, hidden_channels: int, token_dropout: float) -> nn.Module:
        """The encoder for what was seen."""
        survey, x = self._survey, self._survey.like
        if self._name == "lenet5":
            if x.dim() == 4 and x.size(1) > 4 >= x.size(3):
                raise ValueError(
                    f"The images of domain {self._domain!r} have shape {list(x.shape[1:])}, but "
                    "channels go first. Use image.permute(2, 0, 1)."
                )
            return LeNet5.from_survey(survey, hidden_channels)
        if self._name == "m5":
            width = x.shape[1:].numel()
            return M5(hidden_channels, width, 80 if width == 1 else 3)
        if self._name == "text_cnn":
            return TextCNN.from_survey(survey, hidden_channels, token_dropout)
        if x.dim() == 1 and not x.is_floating_point():
            return TokenEncoder.from_survey(survey, hidden_channels, token_dropout)
        return NumericEncoder.from_survey(survey, hidden_channels)
