"""From a sound, as people have it, to the model's input."""

import functools

import numpy as np
import pytest
import soundfile
import torch
from tasks.tiny import Lambda, compiled
from torch.export import Dim

from edgeling import InputError, tasks
from edgeling.decibels import sqnr
from edgeling.format.task import CTC_SPEECH, read_parts
from edgeling.tasks.requests import request_for
from edgeling.tasks.steps import Steps


@functools.cache
def steps(normalize=False):
    net = Lambda(lambda x: torch.stack([x, -x], dim=2))
    task = tasks.Transcriber(["", "a"], normalize=normalize)
    return Steps(read_parts(compiled(net, (torch.rand(1, 50),), ({1: Dim("length", max=16_000)},), task).buffer))


def heard(given, rate=None, normalize=False):
    ((samples,),) = steps(normalize).inputs(request_for(CTC_SPEECH, given, rate=rate))
    return samples[0]


def tone(frequency, rate):
    return 0.5 * np.sin(2 * np.pi * frequency * np.arange(rate // 4) / rate)


def decibels(wanted, found):
    """Away from the ends, where the filter reaches past the sound."""
    return sqnr(wanted[400:-400], found[400 : len(wanted) - 400])


@pytest.mark.parametrize("rate", [8000, 11_025, 22_050, 44_100, 44_101, 48_000, 192_000])
def test_tones_pass_whole_and_do_not_alias(rate):
    limit = min(rate, 16_000) / 2
    for frequency in (100, 0.89 * limit):
        assert decibels(tone(frequency, 16_000), heard(tone(frequency, rate), rate)) > 70
    if rate > 17_000:
        assert np.abs(heard(tone(1.05 * limit, rate), rate)[400:-400]).max() < 0.5e-4


@pytest.mark.parametrize(
    ("name", "subtype", "least"),
    [
        ("a.wav", "PCM_U8", 35),
        ("a.WAV", "PCM_16", 70),
        ("a.wav", "PCM_24", 70),
        ("a.wav", "PCM_32", 70),
        ("a.wav", "FLOAT", 70),
        ("a.wav", "ULAW", 30),
        ("a.flac", "PCM_16", 70),
    ],
)
def test_a_stereo_file_of_any_width_is_mixed(tmp_path, name, subtype, least):
    soundfile.write(tmp_path / name, np.stack([tone(440, 44_100), tone(900, 44_100)], 1), 44_100, subtype)
    assert decibels((tone(440, 16_000) + tone(900, 16_000)) / 2, heard(tmp_path / name)) > least


def test_integer_samples_are_scaled():
    wanted = np.float32([-1, -0.5, 0, 0.5])
    for samples in (np.uint8([0, 64, 128, 192]), (wanted * 2**15).astype(">i2"), (wanted * 2**31).astype(np.int32)):
        np.testing.assert_array_equal(heard(samples, 16_000), wanted)


def test_normalizing_is_transformers():
    from transformers import Wav2Vec2FeatureExtractor

    samples = np.float32(tone(300, 16_000) + 0.1)
    theirs = Wav2Vec2FeatureExtractor()(samples, sampling_rate=16_000)["input_values"][0]
    np.testing.assert_allclose(heard(samples, 16_000, normalize=True), theirs, atol=1e-5)


@pytest.mark.parametrize(("content", "cause"), [(b"", "the file is empty"), (b"RIFF1234WAVEjunk", "Save it as WAV")])
def test_a_damaged_file_is_named(tmp_path, content, cause):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.wav.*{cause}"):
        heard(tmp_path / "a.wav")
