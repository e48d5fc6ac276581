import numpy as np
import openvino
from openvino import opset13 as ops

from crosscam.inference.cpu import CpuRunner


def test_is_compiling_is_set_only_during_compilation():
    states = []

    def read_graph(size):
        states.append(runner.is_compiling)
        parameter = ops.parameter([1, 3, *size], np.float32)
        return openvino.Model([ops.reduce_max(parameter, [1, 2, 3])], [parameter])

    runner = CpuRunner(read_graph, 1, None)
    (output,) = runner([np.full((8, 8, 3), 255, np.uint8)], (8, 8))
    assert output.round(3).tolist() == [1]
    assert [*states, runner.is_compiling] == [True, False]
