import torch
from ops.functions import agree, compiled


def test_every_kind_of_length():
    """Powers of two, small primes, primes beyond the largest radix, and mixtures."""
    signals = [torch.randn(3, n, dtype=torch.float64) for n in (1, 2, 3, 8, 30, 31, 37, 74, 400, 1001, 4096, 10007)]

    def transform(signals):
        spectra = [torch.fft.rfft(x) for x in signals]
        return spectra, [torch.fft.irfft(z, x.shape[-1]) for z, x in zip(spectra, signals, strict=True)]

    agree(transform, signals, threads=3)


def test_a_spectrogram(target):
    def spectrogram(audio, window):
        return torch.stft(audio, 400, 160, window=window, return_complex=True)[..., :-1].abs() ** 2

    agree(spectrogram, torch.randn(2, 4000).double(), torch.hann_window(400).double(), target=target)


def test_a_spectrogram_of_any_length():
    def spectrogram(audio):
        return torch.stft(audio, 64, 16, window=torch.hann_window(64), return_complex=True).abs()

    length = torch.export.Dim.AUTO(min=100, max=2000)
    model = compiled(spectrogram, torch.randn(500), dynamic_shapes=[({0: length},)])
    for audio in (torch.randn(100), torch.randn(777), torch.randn(2000)):
        torch.testing.assert_close(model(audio), spectrogram(audio))


def test_masking_a_spectrum_and_going_back():
    def denoise(audio, mask, window):
        spectrum = torch.stft(audio, 64, 16, window=window, return_complex=True)
        return torch.istft(torch.polar(spectrum.abs() * mask, spectrum.angle()), 64, 16, window=window)

    agree(denoise, torch.randn(2, 320), torch.rand(33, 21), torch.hann_window(64))


def test_rotary_embedding_with_complex_numbers():
    def rotate(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles)
        return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns).flatten(-2)

    agree(rotate, torch.randn(2, 5, 8), torch.randn(5, 4))


def test_real_and_complex_operands_mix():
    def mix(x, z):
        return x * z, x - z, x / z, z * 2j, torch.where(x > 0, x, z), torch.cat((x, z)), (z.conj() * z).real, x + 1j

    agree(mix, torch.randn(6), torch.randn(6, dtype=torch.complex64))
