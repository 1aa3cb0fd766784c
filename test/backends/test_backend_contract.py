"""What every back end promises. The real TensorRT joins in wherever there is a GPU."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

from rgbt_seg_ros.backends import open_backend
from rgbt_seg_ros.backends.openvino import shared_core
from rgbt_seg_ros.backends.tensorrt import gpu_present
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.models.graph import cpu_runner
from rgbt_seg_ros.models.guard import stored_guard
from rgbt_seg_ros.models.model import load_model
from support.backends import frames
from support.tensorrt_double import GpuDouble

CASES = {
    "onnxruntime": ("fp32", "int8"),
    "openvino": ("fp32", "bf16", "int8"),
    "tensorrt": ("fp32", "fp16", "int8"),
    "tensorrt double": ("fp16",),
}
LEAST_EQUAL = {"fp32": 0.999, "fp16": 0.999, "bf16": 0.99, "int8": 0.98}


@pytest.fixture(scope="module")
def model():
    return load_model("street")


@pytest.fixture(scope="module")
def scenes(model):
    """Two frames, each with the float graph's labels and confidence."""
    run = cpu_runner(model.graph())
    return [(each, [out[0] for out in run(*each)]) for each in frames(2, model.card.input_size)]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((name, precision), marks=[pytest.mark.gpu] * (name == "tensorrt"))
        for name in CASES
        for precision in CASES[name]
    ],
    ids=" ".join,
)
def backend(request, model):
    name, precision = request.param
    if name == "tensorrt" and not (gpu_present() or os.environ.get("RGBT_SEG_REQUIRE_GPU")):
        pytest.skip("there is no NVIDIA GPU")
    if name == "openvino":
        try:
            abilities = shared_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        except ImportError:
            pytest.skip("OpenVINO is not installed")
        if precision == "bf16" and "BF16" not in abilities:
            pytest.skip("this CPU has no bf16")
    with pytest.MonkeyPatch.context() as patch:
        if name == "tensorrt double":
            GpuDouble(patch)
        opened = open_backend(model, name.split()[0], precision)
        assert (opened.name, opened.precision, opened.warning) == (name.split()[0], precision, None)
        yield opened
        opened.close()
        opened.close()


@pytest.mark.slow
def test_results_match_the_float_graph(backend, scenes):
    for frame, expected in scenes:
        labels, confidence = results = backend.run(*frame)
        assert [(r.dtype, r.shape) for r in results] == [(np.uint8, e.shape) for e in expected]
        assert np.mean(labels == expected[0]) >= LEAST_EQUAL[backend.precision]
        assert np.abs(confidence.astype(int) - expected[1]).mean() < 8


def test_a_result_depends_on_its_frame_alone_in_any_thread(backend, scenes):
    (first, _), (second, _) = scenes
    before = [each.copy() for each in backend.run(*first)]
    assert not np.array_equal(backend.run(*second)[0], before[0])
    with ThreadPoolExecutor(1) as pool:
        again = pool.submit(backend.run, *first).result()
    assert all(map(np.array_equal, again, before))


def test_inputs_may_be_read_only_and_are_left_alone(backend, scenes):
    frame = scenes[0][0]
    views = [np.frombuffer(each.tobytes(), np.uint8).reshape(each.shape) for each in frame]
    backend.run(*views)
    assert all(map(np.array_equal, views, frame))


def test_it_passes_the_guard(backend, model):
    assert stored_guard(model.graph()).fault(backend.run, backend.precision) is None


@pytest.mark.parametrize("words", [("tensort", "auto"), ("auto", "fp8"), ("tensorrt", "bf16")])
def test_a_wrong_name_lists_the_right_ones(model, words):
    with pytest.raises(UserError, match=r"onnxruntime|fp32"):
        open_backend(model, *words)


def test_no_streams_are_refused(model):
    with pytest.raises(UserError, match="streams must be 1 or more"):
        open_backend(model, streams=0)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
def test_a_signal_is_handled_after_two_openvino_models_close_oldest_first():
    program = """
import gc, signal
from rgbt_seg_ros import Segmenter
opened = [Segmenter("street", "openvino") for _ in range(2)]
while opened:
    opened.pop(0).close()
    gc.collect()
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n")
