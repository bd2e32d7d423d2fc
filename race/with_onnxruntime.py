"""ONNX Runtime, fully optimized for a fixed batch size."""

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from entry import Entry, serve


def model(entry: Entry) -> bytes:
    nodes, constants, last = [], [], "x"
    for index, (weight, bias) in enumerate(entry.parameters()):
        if index:
            nodes.append(helper.make_node("Relu", [last], [f"a{index}"]))
            last = f"a{index}"
        names = [f"weight{index}", f"bias{index}"]
        constants += list(map(numpy_helper.from_array, [weight, bias], names))
        nodes.append(helper.make_node("Gemm", [last, *names], [f"z{index}"], transB=1))
        last = f"z{index}"
    batch, widths = entry.workload.batch, entry.workload.widths
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, widths[0]])
    logits = helper.make_tensor_value_info(last, TensorProto.FLOAT, [batch, widths[-1]])
    graph = helper.make_graph(nodes, "mlp", [x], [logits], constants)
    opsets = [helper.make_opsetid("", 17)]
    return bytes(helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString())


class Prediction:
    def __init__(self, entry: Entry) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = entry.threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        self.session = onnxruntime.InferenceSession(model(entry), options, ["CPUExecutionProvider"])
        self.outputs = [self.session.get_outputs()[0].name]
        self.feeds = [{"x": x} for x in entry.batches()]

    def run(self, batches: int) -> None:
        # Plain `run` measures faster than `run_with_iobinding`.
        for feed in self.feeds[:batches]:
            self.results = self.session.run(self.outputs, feed)

    def answer(self) -> ArrayLike:
        return np.asarray(self.results[0])


if __name__ == "__main__":
    serve(onnxruntime.__version__, {"predict": Prediction})
