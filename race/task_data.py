"""Texts and speech for the published models that are raced from their inputs to their results."""

import csv
import difflib
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from tokenizers import Tokenizer

from data import STORY_FILE, DataError, Values
from models import Embedder, Llama, Whisper
from numpy_llama import NumpyLlama
from published_data import Published

STORY = " ".join(STORY_FILE.read_text().split())
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]

BANKING77 = (
    "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets"
    "/master/banking_data/test.csv"
)
BANKING77_SHA256 = "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d"


def banking77() -> list[str]:
    """Returns the test texts, from the file that RACE_BANKING77 names or else from their source."""
    copy = os.environ.get("RACE_BANKING77")
    source = Path(copy).resolve().as_uri() if copy else BANKING77
    try:
        with urlopen(source, timeout=60) as response:
            content = response.read()
    except OSError as error:
        advice = "RACE_BANKING77 may name a copy of BANKING77's test.csv"
        raise DataError(f"cannot read {source}: {error}. {advice}.") from None
    if hashlib.sha256(content).hexdigest() != BANKING77_SHA256:
        raise DataError(f"{source} is not BANKING77's test.csv: its SHA-256 differs")
    return [row["text"] for row in csv.DictReader(io.StringIO(content.decode()))]


class Questions(Published[Embedder]):
    """The answer is the vector of each text."""

    def generate(self) -> Values:
        model, texts = self.workload.model, banking77()
        modules = ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]
        self.link_model(model.repository, *TOKENIZER_FILES, *modules)
        self.write_fused_bert(model)
        # The file is sorted by intent, so even steps through it meet every intent.
        chosen = texts[:: len(texts) // self.workload.batch][: self.workload.batch]
        (self.folder / "texts.json").write_text(json.dumps(chosen))
        return self.NO_ANSWER_YET


class Openings(Published[Llama]):
    """The answer is the new tokens of each prompt.

    Two continuations that differ in one close choice have nothing in common after it. So each
    token is judged by the logits that NumPy gives after the contender's own earlier tokens.
    """

    # A chosen token's logit may be this far below the greatest.
    MARGIN = 1e-3
    MARGIN_AFTER_ROUNDING = 1.0

    def generate(self) -> Values:
        model = self.workload.model
        self.link_model(model.repository, *TOKENIZER_FILES, "generation_config.json")
        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        # Each prompt starts at another sentence, and a long one goes through the story again.
        sentences = re.split(r"(?<=\.) ", STORY) * model.prompt_tokens
        starts = [" ".join(sentences[first:]) for first in range(self.workload.batch)]
        prompts = [tokenizer.encode(text).ids[: model.prompt_tokens] for text in starts]
        self.save("input_ids", np.array(prompts))
        (self.folder / "texts.json").write_text(json.dumps(tokenizer.decode_batch(prompts)))
        return self.NO_ANSWER_YET

    @cached_property
    def reference(self) -> NumpyLlama:
        return NumpyLlama(self.folder)

    def fault(self, answer: Values) -> str | None:
        return self.unlikely_token(answer, self.MARGIN)

    def fault_after_rounding(self, answer: Values) -> str | None:
        return self.unlikely_token(answer, self.MARGIN_AFTER_ROUNDING)

    def unlikely_token(self, answer: Values, margin: float) -> str | None:
        batch, new_tokens = self.workload.batch, self.workload.model.new_tokens
        if answer.size != batch * new_tokens:
            return f"it wrote {answer.size} tokens instead of {batch * new_tokens}"
        prompts = np.fromfile(self.folder / "input_ids", np.float32).reshape(batch, -1)
        for tokens in np.hstack([prompts, answer.reshape(batch, -1)]).astype(int):
            shortfall = self.reference.shortfall(tuple(tokens), new_tokens)
            if shortfall > margin:
                return f"it chose a token whose logit is {shortfall:.2g} below NumPy's greatest"
        return None


class Speech(Published[Whisper]):
    """espeak-ng reads the story. The answer is the bytes of the transcript."""

    WORDS_A_MINUTE = 134
    LEAST_AGREEMENT = 0.85

    def generate(self) -> Values:
        # Only this needs SciPy, which is slow to import.
        from scipy.io import wavfile
        from scipy.signal import resample_poly

        if not shutil.which("espeak-ng"):
            raise DataError("the speech needs espeak-ng, which `make need-speech` installs")
        model, spoken = self.workload.model, self.folder / "speech.wav"
        settings = ["generation_config.json", "preprocessor_config.json"]
        self.link_model(model.repository, *TOKENIZER_FILES, *settings)
        voice = ["-v", "en-us", "-s", str(self.WORDS_A_MINUTE)]
        subprocess.run(["espeak-ng", *voice, "-w", spoken, STORY], check=True)
        rate, integers = wavfile.read(spoken)
        [length] = model.example
        samples = resample_poly(integers / 2**15, model.RATE, rate)[:length]
        self.save("samples", np.pad(samples, (0, length - len(samples))))
        return self.NO_ANSWER_YET

    def fault(self, answer: Values) -> str | None:
        transcript = answer.astype(np.uint8).tobytes().decode()
        heard, said = (re.findall(r"\w+", text.lower()) for text in [transcript, STORY])
        agreement = difflib.SequenceMatcher(None, heard, said, autojunk=False).ratio()
        if agreement >= self.LEAST_AGREEMENT:
            return None
        return f"only {agreement:.0%} of its words and the story's agree: {transcript}"
