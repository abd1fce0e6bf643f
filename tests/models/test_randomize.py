import pytest
import torch

from edgeling.models.sources import Options, load_source

RANDOM = Options(pretrained=False)


@pytest.mark.parametrize("name", ["timm:test_convnext", "timm:test_resnet", "torchvision:shufflenet_v2_x0_5"])
def test_every_convolution_and_linear_layer_shows_in_the_output(name):
    source = load_source(name, RANDOM)
    output = source.model(*source.args)
    (output * torch.randn_like(output) / output.detach().norm()).sum().backward()
    weights = [weight for weight in source.model.parameters() if weight.dim() > 1]
    assert min((weight.grad * weight).norm() for weight in weights) > 1e-3


def test_reparameterizing_keeps_the_seeded_models_answer():
    plain = load_source("timm:mobileone_s0", RANDOM)
    merged = load_source("timm:mobileone_s0", Options(pretrained=False, reparameterize=True))
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in merged.model.modules())
    torch.testing.assert_close(merged.model(*merged.args), plain.model(*plain.args), rtol=1e-3, atol=1e-4)
