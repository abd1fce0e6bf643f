"""The fuzzer's seeds for generating: language models that between them have every table."""

import torch
from language import scripted

import edgeling
from edgeling.format.language import ImageLayout, SamplingSettings, Vision
from edgeling.models.language.carried import ProgramShape


class FourRows(scripted.Bigram):
    """Its weights are few, so that most mutations land in the tables."""

    def forward(self, tokens, start):
        return self.table[(tokens[:, -1] + start) % 4]

    def see(self, pixels, start):
        return pixels[0, 0] + start


def seeing_file(rows):
    tokens, start = torch.zeros(1, 1, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)
    layouts = (ImageLayout(0, 0, (2,)), ImageLayout(1, 2, (5, 2, 2, 6, 2)))
    vision = Vision(2, 3, tile_side=4, longest_side=8, splits=True, filter=5, resizer=1, layouts=layouts)
    data = scripted.named_data(ProgramShape(40, scripted.VOCABULARY, vision=vision))
    methods = {"see": (torch.zeros(4, 4, 3, dtype=torch.uint8), start)}
    return edgeling.export(FourRows(rows).eval(), (tokens, start), methods=methods, named_data=data).buffer


def language_files():
    rows, tokenizer = torch.randn(4, scripted.VOCABULARY), scripted.thinking_tokenizer()
    advised = SamplingSettings(1.2, 2.0, 200, 0.9, 0.01)
    yield "language", scripted.export(FourRows(rows), tokenizer, scripted.THINKING, recommended=advised)
    yield "seeing", seeing_file(rows)
    yield "translator", scripted.export_translator(scripted.Translator(rows), None)
