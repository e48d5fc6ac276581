"""INT8 for an OpenVINO graph: measuring the ranges of its activations, and applying them.

Ranges are keyed by the name of the convolution that reads them, which is its path in the torch module. They
therefore fit any export of the same weights, and can be shipped without the weights.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from crosscam.common.arrays import Floats
from crosscam.common.files import write_atomically
from crosscam.common.process_state import isolate_imports

with isolate_imports():
    import openvino
    from openvino import opset13 as ops

Ranges = dict[str, tuple[float, float]]
SHIPPED_RANGES_DIRECTORY = Path(__file__).parent.parent / "shipped"
_CONVOLUTION_TYPES = ("Convolution", "GroupConvolution")


def find_ranges(tag: str, calibration: Path | None) -> Ranges | None:
    """Return the ranges for `tag` from the `calibration` directory, or else the shipped ones, or else None."""
    for directory in filter(None, [calibration, SHIPPED_RANGES_DIRECTORY]):
        if (path := directory / f"ranges-{tag}.json").exists():
            return json.loads(path.read_text())
    return None


def save_ranges(ranges: Ranges, tag: str, directory: Path) -> Path:
    lines = (f"{json.dumps(name)}: {json.dumps(bounds)}" for name, bounds in ranges.items())
    with write_atomically(path := directory / f"ranges-{tag}.json") as temporary_path:
        temporary_path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return path


def _find_quantisable_convolutions(graph: openvino.Model) -> dict[str, openvino.Node]:
    """Return the convolutions that feed another. Output layers, such as box and score heads, stay in FP32."""
    convolutions, upstream = {}, set()
    for node in reversed(graph.get_ordered_ops()):
        is_convolution = node.get_type_name() in _CONVOLUTION_TYPES
        if is_convolution and node.name in upstream:
            convolutions[node.friendly_name.removeprefix("__module.").partition("/aten::")[0]] = node
        if is_convolution or node.name in upstream:
            upstream |= {source.get_node().name for source in node.input_values()}
    return dict(reversed(convolutions.items()))


def measure_ranges(graph: openvino.Model, inputs: Iterable[Floats], group_size: int) -> Ranges:
    """Return each convolution's input range: the extremes within groups of `group_size` inputs, averaged."""
    convolutions = _find_quantisable_convolutions(graph)
    extremes = [
        reduce(node.input_value(0), [0, 1, 2, 3])
        for node in convolutions.values()
        for reduce in (ops.reduce_min, ops.reduce_max)
    ]
    probe = openvino.Model(extremes, graph.get_parameters())
    compiled = openvino.compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    values = np.array([compiled(image).to_tuple() for image in inputs]).reshape(-1, len(convolutions), 2)
    groups = np.array_split(values, max(len(values) // group_size, 1))
    means = np.mean([np.column_stack([group[..., 0].min(0), group[..., 1].max(0)]) for group in groups], 0)
    return {
        name: (round(float(low), 4), round(float(high), 4))
        for name, (low, high) in zip(convolutions, means, strict=True)
    }


def apply_ranges(graph: openvino.Model, ranges: Ranges) -> None:
    """Quantise the input and the kernel of each convolution that has a range."""
    for name, node in _find_quantisable_convolutions(graph).items():
        if name not in ranges:
            continue
        _quantise_kernel(node)
        source = node.input_value(0)
        if source.get_node().get_type_name() != "FakeQuantize":
            _quantise_activation(source, *ranges[name])
    graph.validate_nodes_and_infer_types()


def _quantise_activation(source: openvino.Output, low: float, high: float) -> None:
    """Route every consumer of `source` through a quantiser, so that its producer can write INT8 directly."""
    step = max(high - min(low, 0), 1e-6) / 255
    low = -step * round(-min(low, 0) / step)  # zero must be exactly representable
    consumers = source.get_target_inputs()
    bounds = [np.float32(low), np.float32(low + 255 * step)]
    quantised = ops.fake_quantize(source, *bounds, *bounds, 256).output(0)
    for consumer in consumers:
        if consumer.get_node().get_type_name() not in ("Result", "ShapeOf"):
            consumer.replace_source_output(quantised)


def _quantise_kernel(node: openvino.Node) -> None:
    kernel = node.input_value(1)
    filter_axes = [-3, -2, -1]
    # Seven bits: without VNNI, x86 adds pairs of products in 16 bits, and full-range kernels overflow.
    high = ops.maximum(ops.reduce_max(ops.abs(kernel), filter_axes, keep_dims=True), np.float32(1e-12))
    high = ops.multiply(high, np.float32(127 / 63))
    low = ops.negative(high)
    node.input(1).replace_source_output(ops.fake_quantize(kernel, low, high, low, high, 255).output(0))
