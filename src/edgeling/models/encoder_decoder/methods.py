"""The three methods of an encoder-decoder's program.

`forward` is the encoder alone, on a batch, and touches no state. `encode` reads one source into the state. `decode` is
as a language model's `forward`.
"""

from typing import Any

from torch import Tensor, nn

from .decoder import CachedDecoder


class EncoderDecoder(nn.Module):
    def __init__(self, decoder: CachedDecoder) -> None:
        super().__init__()
        self.encoder = decoder.model.get_encoder()
        self.decoder = decoder

    def decode(self, tokens: Tensor, start: Tensor) -> Tensor:
        return self.decoder(tokens, start)


class TextToText(EncoderDecoder):
    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Any:
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask)

    def encode(self, tokens: Tensor) -> tuple[()]:
        self.decoder.remember(self.encoder(input_ids=tokens)[0])
        return ()


class SpeechToText(EncoderDecoder):
    def forward(self, input_features: Tensor) -> Any:
        return self.encoder(input_features=input_features)

    def encode(self, input_features: Tensor) -> tuple[()]:
        self.decoder.remember(self.encoder(input_features=input_features)[0])
        return ()
