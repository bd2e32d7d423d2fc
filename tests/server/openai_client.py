"""Calls the servers that `interop.rs` has started with OpenAI's client, and checks the answers.

Its argument is JSON, with each server's address, the inputs and the right answers.
"""

import json
import sys
import unittest
from pathlib import Path
from typing import Any

import openai

MODEL = "owner/tiny"
CASES: dict[str, dict[str, Any]] = json.loads(sys.argv[1])


class Client(unittest.TestCase):
    def connect(self, case: str, key: str = "sesame") -> openai.OpenAI:
        # This makes the client check each answer against OpenAI's schema.
        client = openai.OpenAI(
            base_url=CASES[case]["url"], api_key=key, _strict_response_validation=True
        )
        self.addCleanup(client.close)
        return client

    def test_models(self) -> None:
        client = self.connect("embeddings")
        self.assertEqual([model.id for model in client.models.list()], [MODEL])
        self.assertEqual(client.models.retrieve(MODEL).id, MODEL)

    def test_embeddings(self) -> None:
        case = CASES["embeddings"]
        # By default the client asks for base64, which its own schema does not allow.
        with openai.OpenAI(base_url=case["url"], api_key="sesame") as plain:
            in_base64 = plain.embeddings.create(model=MODEL, input=case["texts"])
        in_floats = self.connect("embeddings").embeddings.create(
            model=MODEL, input=case["texts"], encoding_format="float"
        )
        for answer in [in_base64, in_floats]:
            for item, expected in zip(answer.data, case["vectors"], strict=True):
                for found, value in zip(item.embedding, expected, strict=True):
                    self.assertAlmostEqual(found, value, delta=1e-4)

    def test_chat_of_two_turns(self) -> None:
        case = CASES["chat"]
        create = self.connect("chat").chat.completions.create
        first = create(model=MODEL, messages=case["messages"], max_tokens=50, temperature=0)
        messages = [*case["messages"], first.choices[0].message, case["next"]]
        second = create(model=MODEL, messages=messages, max_completion_tokens=50)
        replies = [answer.choices[0].message.content for answer in [first, second]]
        self.assertEqual(replies, case["replies"])

    def test_streamed_chat(self) -> None:
        case = CASES["chat"]
        stream = self.connect("chat").chat.completions.create(
            model=MODEL,
            messages=case["messages"],
            max_tokens=50,
            stream=True,
            stream_options={"include_usage": True},
        )
        *chunks, last = stream
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        self.assertEqual(text, case["replies"][0])
        self.assertEqual(chunks[-1].choices[0].finish_reason, "length")
        self.assertEqual(last.usage and last.usage.completion_tokens, 50)

    def test_completion(self) -> None:
        whole = self.connect("chat").completions.create(model=MODEL, prompt="1", max_tokens=20)
        # The schema wants a reason to finish in every chunk, which OpenAI does not send either.
        with openai.OpenAI(base_url=CASES["chat"]["url"], api_key="sesame") as plain:
            chunks = plain.completions.create(model=MODEL, prompt="1", max_tokens=20, stream=True)
            text = "".join(chunk.choices[0].text for chunk in chunks)
        self.assertEqual(text, whole.choices[0].text)
        self.assertEqual(whole.usage and whole.usage.completion_tokens, 20)

    def test_transcription(self) -> None:
        case = CASES["speech"]
        file = Path(case["file"])
        with openai.OpenAI(base_url=case["url"], api_key="sesame") as client:
            create = client.audio.transcriptions.create
            self.assertEqual(create(model=MODEL, file=file).text, case["text"])
            plain = create(model=MODEL, file=file, response_format="text")
            self.assertEqual(plain.strip(), case["text"])
            verbose = create(
                model=MODEL,
                file=file,
                response_format="verbose_json",
                timestamp_granularities=["segment"],
            )
        self.assertEqual([segment.start for segment in verbose.segments or []][:2], [0.04, 0.68])

    def test_errors(self) -> None:
        with self.assertRaises(openai.AuthenticationError):
            self.connect("chat", key="wrong").models.list()
        create = self.connect("chat").chat.completions.create
        with self.assertRaises(openai.NotFoundError):
            create(model="gpt-4o", messages=CASES["chat"]["messages"])
        with self.assertRaises(openai.BadRequestError) as refusal:
            create(model=MODEL, messages=[{"role": "user", "content": "x" * 2000}], stream=True)
        self.assertEqual(refusal.exception.code, "context_length_exceeded")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
