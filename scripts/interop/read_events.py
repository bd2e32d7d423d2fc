"""Prints, as JSON, the curves that TensorBoard's reader finds in a folder of event files."""

import json
import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def main() -> None:
    reader = EventAccumulator(sys.argv[1], tensor_size_guidance={"scalars": 0})
    reader.Reload()
    curves = {
        tag: [
            (event.step, make_ndarray(event.tensor_proto).item()) for event in reader.Tensors(tag)
        ]
        for tag in reader.PluginTagToContent("scalars")
    }
    json.dump(curves, sys.stdout)


if __name__ == "__main__":
    main()
