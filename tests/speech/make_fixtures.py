"""Records what transformers transcribes with the tiny Whisper and with the real one.

It also writes the models' clip of speech in the lossy formats. It needs PyTorch, transformers,
espeak-ng and sox, and downloads the real model.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import transformers

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = Path(__file__).parent.parent / "models" / "fixtures"
CLIP = MODELS / "speech.flac"
RATE = 16_000
SENTENCES = {
    "en": "The old man opened the door and looked out at the garden. It was early in the morning.",
    "de": "Guten Morgen. Heute ist das Wetter sehr schön, und wir gehen in die Stadt.",
}
IN_EACH_FORMAT = "She lived in a large city on the other side of the country."
# The tiny model hears the clip from each of these samples on, with these options.
TINY_CASES: list[tuple[int, dict[str, str]]] = [
    (0, {}),
    (8_000, {"language": "german"}),
    (16_000, {"task": "translate"}),
    (32_000, {"language": "fr"}),
]


def samples_of(file: Path) -> Any:
    command = ["sox", str(file), "-t", "f32", "-r", str(RATE), "-c", "1", "-"]
    return np.frombuffer(subprocess.check_output(command), np.float32)


def speak(
    language: str, text: str, name: str = "x.wav", rate: int = RATE, channels: int = 1
) -> Any:
    """Makes a file as `real.rs` does, and has sox decode it."""
    voice = "en-us" if language == "en" else language
    with tempfile.TemporaryDirectory() as folder:
        for command in [
            ["espeak-ng", "-v", voice, "-s", "150", "-w", "said.wav", text],
            ["sox", "-R", "said.wav", "-r", str(rate), "-c", str(channels), name, "gain", "-3"],
        ]:
            subprocess.run(command, cwd=folder, check=True)
        return samples_of(Path(folder) / name)


class Whisper:
    def __init__(self, source: str) -> None:
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(source).eval()
        self.extractor = transformers.WhisperFeatureExtractor.from_pretrained(source)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)

    def segments(self, samples: Any, **options: Any) -> list[dict[str, Any]]:
        whole = {"truncation": False, "padding": "longest"}
        inputs = self.extractor(
            samples,
            sampling_rate=RATE,
            return_tensors="pt",
            return_attention_mask=True,
            **(whole if len(samples) > self.extractor.n_samples else {}),
        )
        found = self.model.generate(
            **inputs, return_timestamps=True, return_segments=True, **options
        )
        return [self.described(segment) for segment in found["segments"][0]]

    def text(self, samples: Any) -> str:
        return " ".join(segment["text"] for segment in self.segments(samples))

    def described(self, segment: dict[str, Any]) -> dict[str, Any]:
        words = [token for token in segment["tokens"] if token < self.model.config.eos_token_id]
        times = {key: round(float(segment[key]), 2) for key in ["start", "end"]}
        return times | {"text": self.tokenizer.decode(words).strip()}


def tiny_results() -> list[dict[str, Any]]:
    """Only the first window counts, as transformers pads the spectrogram of any later one."""
    whisper = Whisper(str(MODELS / "encoder-decoders" / "whisper"))
    clip = samples_of(CLIP)
    results = []
    for first, options in TINY_CASES:
        window = np.resize(clip[first:], whisper.extractor.n_samples)
        segments = whisper.segments(window, force_unique_generate_call=True, **options)
        results.append({"first": first, "segments": segments} | options)
    return results


def real_results() -> dict[str, Any]:
    whisper = Whisper("openai/whisper-tiny")
    clips = {
        language: {"said": text, "segments": whisper.segments(speak(language, text))}
        for language, text in SENTENCES.items()
    }
    formats = {"said": IN_EACH_FORMAT}
    for rate, channels in [(RATE, 1), (44_100, 2)]:
        for name in [f"{rate}.{ending}" for ending in ["wav", "flac", "mp3", "ogg"]]:
            formats[name] = whisper.text(speak("en", IN_EACH_FORMAT, name, rate, channels))
    story = whisper.text(speak("en", (FIXTURES / "story.txt").read_text()))
    return {"clips": clips, "formats": formats, "story": story}


def main() -> None:
    stereo = ["-r", "44100", "-c", "2"]
    for name, quality in [("speech.mp3", "32"), ("speech.ogg", "-1")]:
        subprocess.run(["sox", "-R", CLIP, *stereo, "-C", quality, FIXTURES / name], check=True)
    results = {"tiny": tiny_results()} | real_results()
    (FIXTURES / "expected.json").write_text(json.dumps(results, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
