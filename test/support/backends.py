"""Small models for the back ends' tests, and a way to run fp16 graphs as fp16 on a CPU."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from rgbt_seg_ros.core.labels import default_palette
from rgbt_seg_ros.demo.scene import street_scene
from rgbt_seg_ros.export.finish import finish_model
from rgbt_seg_ros.models.card import ModelCard
from rgbt_seg_ros.models.graph import copy_of, replace_nodes, tensor_types

SIZE = (64, 48)
CLASSES = ("a", "b", "c", "d")
CARD = ModelCard("tiny", "tiny", "thermal", SIZE, CLASSES, default_palette(CLASSES), "camera", True)

POOLED_SUM = """
    flat = Reshape(features, by_pixel)
    turned = Transpose<perm=[0, 2, 1]>(flat)
    total = MatMul(flat, turned)
    average = Div(total, pixels)
    mixed = MatMul(average, flat)
    context = Reshape(mixed, as_image)
    damped = Mul(context, faint)
    middle = Add(features, damped)
"""
"""A sum over all pixels, as in CAINet. `total` is far past fp16's 65504."""


def frames(count=4, size=SIZE):
    scenes = (street_scene(100 + seed, size=size) for seed in range(count))
    return [(scene.rgb, scene.aux) for scene in scenes]


def raw_graph(middle=POOLED_SUM, seed=0, opset=17):
    """Two random convolutions around `middle`, which turns `features` into `middle`."""
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : {opset}]>
        tiny (uint8[1, 48, 64, 3] rgb, uint8[1, 48, 64, 1] aux)
            => (uint8[1, 24, 32] labels, uint8[1, 24, 32] confidence)
        <int64[3] by_pixel = {{1, 8, 768}}, int64[4] as_image = {{1, 8, 24, 32}},
         float pixels = {{768.0}}, float faint = {{0.0001}}, float full = {{255.0}},
         float huge = {{4000.0}}>
        {{
            colour = Cast<to=1>(rgb)
            heat = Cast<to=1>(aux)
            both = Concat<axis=3>(colour, heat)
            planes = Transpose<perm=[0, 3, 1, 2]>(both)
            convolved = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(planes, stem)
            features = Relu(convolved)
            {middle}
            logits = Conv(middle, head, bias)
            best = ArgMax<axis=1, keepdims=0>(logits)
            best_as_float = Cast<to=1>(best)
            labels = Cast<to=2>(best_as_float)
            shares = Softmax<axis=1>(logits)
            top = ReduceMax<axes=[1], keepdims=0>(shares)
            scaled = Mul(top, full)
            confidence = Cast<to=2>(scaled)
        }}""")
    rng = np.random.default_rng(seed)
    # Each pair of features answers to one plane, so that regions of a scene differ in class.
    stem = np.repeat(np.eye(4) - 0.2, 2, 0)[..., None, None] * rng.uniform(0.02, 0.06, (8, 1, 3, 3))
    head = np.repeat(np.eye(4), 2, 1)[..., None, None] * rng.uniform(0.1, 0.2, (4, 8, 1, 1))
    for name, value in {"stem": stem, "head": head, "bias": np.array([1, 0, 0, -2.0])}.items():
        graph.graph.initializer.append(numpy_helper.from_array(value.astype("f"), name))
    return graph


def write_model(path, seed=0, calibrated=True):
    onnx.save(finish_model(raw_graph(seed=seed), CARD, frames() if calibrated else []), path)
    return path


def exact_runner(graph):
    """Runs a graph as it is written, rounding every fp16 tensor.

    Left to itself, ONNX Runtime computes fp16 graphs in fp32 throughout, and never overflows.
    """
    graph, types, nodes = copy_of(graph), tensor_types(graph), []
    for node in graph.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if types.get(name) == TensorProto.FLOAT16:
                node.output[index] = f"{name}/0"
                # It would move a single copy to fp32 along with its neighbours.
                nodes.append(helper.make_node("Identity", [f"{name}/0"], [f"{name}/1"]))
                nodes.append(helper.make_node("Identity", [f"{name}/1"], [name]))
    replace_nodes(graph, nodes)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def run(rgb, aux):
        results = session.run(None, {"rgb": rgb[None], "aux": aux[None, :, :, None]})
        return tuple(result[0] for result in results)

    return run
