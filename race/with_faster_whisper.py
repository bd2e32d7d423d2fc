"""faster-whisper in f32, with greedy decoding."""

import ctranslate2
import faster_whisper
from numpy.typing import ArrayLike

import workload
from models import Whisper
from protocol import Assignment, serve


class Transcription:
    def __init__(self, assignment: Assignment[Whisper]) -> None:
        self.samples = assignment.read("samples", -1)
        self.model = faster_whisper.WhisperModel(
            str(assignment.converted), "cpu", compute_type="float32", cpu_threads=assignment.threads
        )

    def run(self, batches: int) -> None:
        for _ in range(batches):
            segments, _ = self.model.transcribe(
                self.samples, "en", beam_size=1, temperature=0, condition_on_previous_text=False
            )
            self.text = "".join(segment.text for segment in segments)

    def answer(self) -> ArrayLike:
        return list(self.text.encode())


if __name__ == "__main__":
    version = f"{faster_whisper.__version__} (CTranslate2 {ctranslate2.__version__})"
    serve(version, {workload.TRANSCRIBE: Transcription})
