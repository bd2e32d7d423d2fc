"""Tests of the record and the pages, which need no peer: `python3 -m unittest discover race`."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

import pages
import report
import results
from limit import impossible_times
from results import Race, Timing, is_far_behind
from targets import TARGETS
from workload import load_workloads

ROUNDS = {"gemmnet": [400.0, 500, 900], "baseline": [440.0, 450, 990], "jax": [480.0, 600, 720]}


def race_of(revision: str, *workloads: str) -> Race:
    timings = [Timing.from_rounds(workload, 2, ROUNDS) for workload in workloads]
    return Race("2026-01-01", "a CPU", revision, 3, {"peak": "vectors"}, [], {2: 442.0}, timings)


class ResultsTest(unittest.TestCase):
    def test_a_round_that_beats_the_limit_is_reported(self) -> None:
        # The batch takes 2 × 256 × 234,752 operations, which is 272 µs at 442 GFLOP/s.
        best_rounds = {("serve-b256", 2, "jax"): 271.0, ("serve-b256", 2, "gemmnet"): 273.0}
        [fault] = impossible_times(race_of("new", "serve-b256"), best_rounds)
        self.assertRegex(fault, "^JAX took 271 µs .* 272 µs at the FMA peak")

    def test_only_gemmnet_may_beat_the_limit_of_a_convolution(self) -> None:
        best_rounds = {("vgg-b64", 2, "gemmnet"): 1.0, ("vgg-b64", 2, "pytorch"): 1.0}
        [fault] = impossible_times(race_of("new", "vgg-b64"), best_rounds)
        self.assertRegex(fault, "^PyTorch took")

    def test_lenet_counts_its_direct_multiplications(self) -> None:
        first, others = 24 * 24 * 25 * 20, 8 * 8 * 25 * 20 * 50 + 800 * 500 + 500 * 10
        self.assertEqual(
            load_workloads()["lenet-b64"].multiplications, 64 * (2 * first + 3 * others)
        )

    def test_resnet18_counts_its_direct_multiplications(self) -> None:
        # This is the sum over the Conv2d and Linear layers of timm's model.
        self.assertEqual(load_workloads()["resnet18-b1"].multiplications, 1_814_073_344)

    def test_smollm2_counts_each_weight_once_a_token(self) -> None:
        # The published model has so many parameters, of which each of 61 norms has 576.
        table, in_layers = 49_152 * 576, 134_515_008 - 61 * 576 - 49_152 * 576
        attention = 30 * 2 * 576 * sum(range(1, 513))
        expected = 512 * in_layers + attention + table
        self.assertEqual(load_workloads()["smollm2-prompt"].multiplications, expected)

    def test_only_a_peer_that_no_target_names_can_be_far_behind(self) -> None:
        rounds = {
            "gemmnet": [90.0],
            "jax": [10.0],
            "burn": [30.0, 12],
            "candle": [30.0],
            "onnxruntime": [30.0],
        }
        behind = [name for name in [*rounds, "sklearn"] if is_far_behind("serve-b1", name, rounds)]
        self.assertEqual(behind, ["candle"])

    def test_a_peer_that_sat_out_is_marked(self) -> None:
        race = race_of("new")
        race.timings.append(Timing.from_rounds("serve-b256", 2, {**ROUNDS, "candle": [2000.0]}))
        self.assertIn("| **500** | 600 | (2,000) |", report.markdown([race], "AVX2"))

    def test_generation_is_shown_in_tokens_a_second(self) -> None:
        race = race_of("new")
        race.timings.append(
            Timing.from_rounds("distilgpt2", 2, {"gemmnet": [5e5], "pytorch": [1e6]})
        )
        self.assertIn("| **100.0** | 50.0 |", report.markdown([race], "AVX2"))

    def test_every_part_of_a_target_is_judged(self) -> None:
        race = race_of("new")
        for workload, rounds in {
            "recommender-b256": {"gemmnet": [100.0]},
            "recommender-10x": {"gemmnet": [160.0], "pytorch": [800.0]},
            "resnet18-b1": {"gemmnet": [100.0], "onnxruntime": [136.0], "candle": [90.0]},
        }.items():
            race.timings.append(Timing.from_rounds(workload, 2, rounds))
        text = report.markdown([race], "AVX2")
        self.assertRegex(text, r"PyTorch: met with 5.00; at most 1.5 .*missed.* with 1.60")
        self.assertRegex(text, r"Runtime: met with 1.36; 1 × candle: .*missed.* with 0.90")

    def test_a_prompt_counts_its_own_tokens_and_is_held_against_the_named_rivals(self) -> None:
        race = race_of("new")
        rounds = {
            "gemmnet": [1e6],
            "transformers": [2e6],
            "llama-cpp-bf16": [5e5],
            "llama-cpp-q8": [1.25e6],
        }
        race.timings.append(Timing.from_rounds("smollm2-prompt", 2, rounds))
        text = report.markdown([race], "AVX-512")
        self.assertIn("| 512.0 | 256.0 | **1,024.0** | 409.6 |", text)
        self.assertIn("| 0.50 × llama.cpp, bf16 (0.50 to 0.50) |", text)
        self.assertIn("| 1.3 × llama.cpp, Q8_0: **missed** with 1.25 |", text)

    def test_eight_conversations_are_held_against_one(self) -> None:
        race = race_of("new")
        for workload, rounds in {
            "smollm2-decode": {"gemmnet": [1e6], "transformers": [1.9e6], "llama-cpp-bf16": [1e6]},
            "smollm2-decode-b8": {"gemmnet": [3.2e6]},
        }.items():
            race.timings.append(Timing.from_rounds(workload, 2, rounds))
        text = report.markdown([race], "AVX2")
        self.assertIn("| **160.0** |", text)
        self.assertIn("2.2 × smollm2-decode: met with 2.50", text)
        self.assertIn("bf16: met with 1.00; 2 × transformers: **missed** with 1.90", text)

    def test_the_headline_shows_one_commit_on_one_cpu(self) -> None:
        older = race_of("old", "mnist-b32-sgd")
        newer = [race_of("new", "vgg-b64", "serve-b1"), race_of("new", "gpt-b12")]
        elsewhere = replace(race_of("new", "resnet18-b1"), cpu="another CPU")
        text = pages.readme_section({"AVX2": [older, *newer], "AVX-512": [elsewhere]})
        self.assertEqual(
            text.splitlines()[2:],
            [
                f"| {pages.README_ROWS['vgg-b64']} | 1.20 × JAX |",
                f"| {pages.README_ROWS['gpt-b12']} | 1.20 × JAX |",
                "",
                "Raced with gemmnet new on a CPU, with AVX2.",
            ],
        )

    def test_the_pages_name_the_peers_that_were_left_out(self) -> None:
        race = replace(race_of("new", "vgg-b64"), left_out=["burn", "candle"])
        self.assertIn("- Left out: burn; candle", report.markdown([race], "AVX2"))
        self.assertIn(
            "Left out of that race: burn; candle.", pages.readme_section({"AVX2": [race]})
        )

    def test_memory_is_held_against_the_leanest_pytorch(self) -> None:
        race = race_of("new", "vgg-b64")
        race.timings[0].peak_megabytes.update(
            {"gemmnet": 200, "pytorch": 300, "torch-compile": 150}
        )
        self.assertIn("| 200 | 300 | 150 | **missed** |", report.markdown([race], "AVX2"))

    def test_the_baseline_is_not_a_peer(self) -> None:
        text = report.markdown([race_of("new", "mnist-b32-sgd")], "AVX2")
        self.assertIn("| **500** | 600 | 450 |", text)
        self.assertIn("| 1.20 × JAX (0.80 to 1.20) |", text)
        self.assertIn("| 0.90 × baseline (0.90 to 1.10) |", text)

    def test_the_target_follows_the_kind_of_cpu(self) -> None:
        races = [race_of("new", "mnist-b32-sgd")]
        self.assertIn("1.12: met", report.markdown(races, "AVX2"))
        self.assertIn("1.25: **missed**", report.markdown(races, "AVX-512"))

    def test_merging_replaces_only_the_workloads_that_were_raced(self) -> None:
        old = [race_of("oldest", "bmm-28"), race_of("old", "serve-b1", "serve-b256")]
        new = race_of("new", "serve-b1", "bmm-28")
        merged = results.merge(old, new)
        self.assertEqual(merged, [race_of("old", "serve-b256"), new])
        self.assertIn("For serve-b256: gemmnet old", report.markdown(merged, "AVX2"))

    def test_saved_results_load_unchanged(self) -> None:
        recorded = {"AVX2": [race_of("new", "serve-b1")]}
        with tempfile.TemporaryDirectory() as folder:
            results.save(recorded, Path(folder, "results.json"))
            self.assertEqual(results.load(Path(folder, "results.json")), recorded)

    def test_every_workload_has_a_target(self) -> None:
        self.assertEqual(TARGETS.keys(), load_workloads().keys())

    def test_the_pages_show_the_record(self) -> None:
        for page, text in pages.render(results.load()).items():
            self.assertEqual(page.read_text(), text, "run `make race ARGS=--render`")
