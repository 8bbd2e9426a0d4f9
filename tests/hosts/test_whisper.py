"""whisper.cpp, with real weights and synthetic speech."""

import re
import subprocess

import pytest
import whisper_model
from launch import PACKED, QTUNE

SENTENCE = "Thank you very much, and good morning to all of you."


@pytest.fixture
def model(whisper_programs):
    return whisper_model.model("Q5_0", whisper_programs / "whisper-quantize")


def test_transcription(whisper_programs, model, hooked, tmp_path):
    speech = tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", speech, SENTENCE], check=True)
    hooked.variables["QTUNE_VARIANT"] = PACKED
    options = ["--threads", "2", "--audio-ctx", "384", "--no-timestamps", "--beam-size", "1"]
    text = hooked.run(whisper_programs / "whisper-cli", "--model", model, *options, speech)
    assert re.findall(r"\w+", text) == re.findall(r"\w+", SENTENCE)
    hooked.assert_took_products()
    # Its weights come in three graphs.
    *_, mebibytes = re.findall(r"weights packed \(([\d.]+) MiB", hooked.log)
    assert float(mebibytes) == pytest.approx(hooked.stats["packed_bytes"] / 2**20, abs=0.1)


def test_the_advice_on_its_file_works(whisper_programs, model, stock):
    done = subprocess.run([QTUNE, "--model", model], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "convert" not in done.stderr
    [advice] = re.findall(r"`qtune (--all .*?)`", done.stderr)
    stock.variables["PATH"] = f"{whisper_programs}:/usr/bin:/bin"
    briefly = ["--shape", "384x384", "--batch", "1", "--threads", "1", "--json"]
    assert "ggml 0.9.5" in stock.run(QTUNE, *advice.split(), *briefly)
