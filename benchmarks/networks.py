"""Builds the suite's modules, each with one output, and real inputs for them."""

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from edgeling.models.randomize import randomize

Samples = list[tuple[torch.Tensor, ...]]


class HiddenStates(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def classifier(name: str, pretrained: bool, count: int) -> tuple[nn.Module, Samples]:
    """A reparameterized timm model, and crops of the photographs that scikit-learn ships."""
    import timm
    from PIL import Image
    from sklearn.datasets import load_sample_images

    torch.manual_seed(0)
    module = timm.create_model(name, pretrained=pretrained).eval()
    config = timm.data.resolve_model_data_config(module)
    crop = timm.data.create_transform(**config, is_training=True, color_jitter=None, scale=(0.3, 1.0))
    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    samples: Samples = [(crop(photos[i % len(photos)])[None],) for i in range(count)]
    if not pretrained:
        randomize(module, samples[0])
    return timm.utils.reparameterize_model(module).eval(), samples


def text_encoder(name: str, sentences: list[str], tokens: int, count: int) -> tuple[nn.Module, Samples]:
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    samples: Samples = []
    for start in range(0, 3 * count, 3):
        text = " ".join(sentences[start:] + sentences[:start])
        encoded = tokenizer(text, truncation=True, max_length=tokens, return_tensors="pt")
        samples.append((encoded["input_ids"], encoded["attention_mask"]))
    return HiddenStates(AutoModel.from_pretrained(name, add_pooling_layer=False)).eval(), samples


def count_macs(module: nn.Module, example: tuple[torch.Tensor, ...]) -> int:
    # The counter does not know the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*example)
    return counter.get_total_flops() // 2
