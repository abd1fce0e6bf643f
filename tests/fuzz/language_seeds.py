"""The fuzzer's seeds for generating: a language model with every table, and an encoder-decoder model."""

import torch
from language import scripted

from edgeling.format.language import SamplingSettings


class FourRows(scripted.Bigram):
    """Its weights are few, so that most mutations land in the tables."""

    def forward(self, tokens, start):
        return self.table[(tokens[:, -1] + start) % 4]


def language_files():
    rows, tokenizer = torch.randn(4, scripted.VOCABULARY), scripted.thinking_tokenizer()
    advised = SamplingSettings(1.2, 2.0, 200, 0.9, 0.01)
    yield "language", scripted.export(FourRows(rows), tokenizer, scripted.THINKING, recommended=advised)
    yield "translator", scripted.export_translator(scripted.Translator(rows), None)
