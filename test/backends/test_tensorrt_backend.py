"""The TensorRT back end's run path, cache, guard and fallbacks, against the test double."""

import errno
import gc
import logging
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest

from rgbt_seg_ros import Segmenter
from rgbt_seg_ros.backends import open_backend
from rgbt_seg_ros.core.errors import UserError
from rgbt_seg_ros.models.card import INT8_LOSS
from rgbt_seg_ros.models.engine_file import read_engine, write_engine
from rgbt_seg_ros.models.model import load_model
from support.backends import CARD, frames, write_model
from support.tensorrt_double import VERSIONS, GpuDouble

FRAME = frames(1)[0]
RTX = "tensorrt_rtx 1.7.1.116"
CAPTURE_CALLS = ("cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiate")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load_model(write_model(tmp_path_factory.mktemp("tiny") / "tiny.onnx"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/rgbt_seg_ros/engines"


@pytest.fixture
def log(caplog, monkeypatch):
    logger = logging.getLogger("rgbt_seg_ros")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    caplog.set_level(logging.INFO, "rgbt_seg_ros")
    return caplog


@pytest.fixture
def gpu(monkeypatch):
    return GpuDouble(monkeypatch)


def works(model, name="tensorrt", precision="auto"):
    """Opens a back end, checks one frame against the CPU, and closes it."""
    backend = open_backend(model, name, precision)
    expected = open_backend(model, "onnxruntime").run(*FRAME)[0]
    assert len(np.unique(expected)) > 1
    assert np.mean(backend.run(*FRAME)[0] == expected) > 0.9
    backend.close()
    return backend


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("version", VERSIONS)
def test_every_version_runs_every_precision(monkeypatch, model, version, precision):
    gpu = GpuDouble(monkeypatch, version)
    assert works(model, precision=precision).warning is None
    assert gpu.built == [precision] and gpu.holds_nothing()


def test_a_frame_is_one_graph_launch_and_nothing_else(gpu, model):
    backend = open_backend(model, "tensorrt")
    before = gpu.driver.calls.copy()
    backend.run(*FRAME)
    assert gpu.driver.calls - before == {
        "cuCtxSetCurrent": 1,
        "cuGraphLaunch": 1,
        "cuStreamSynchronize": 1,
    }
    assert gpu.driver.calls["cuStreamCreate"] == 1


def test_closing_from_another_thread_frees_everything_but_the_last_result(gpu, model):
    backend = open_backend(model, "tensorrt")
    labels = backend.run(*FRAME)[0]
    kept = labels.copy()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(backend.close).result()
    assert gpu.holds_nothing() and np.array_equal(labels, kept)
    with pytest.raises(UserError, match="closed"):
        backend.run(*FRAME)


def test_a_forgotten_segmenter_frees_the_gpu(gpu, model):
    assert Segmenter(model)(*FRAME).labels.shape == FRAME[1].shape
    gc.collect()
    assert gpu.built and gpu.holds_nothing()


def test_any_cuda_failure_names_its_call_and_leaks_nothing(gpu, model):
    works(model)
    starting = [n for n in gpu.driver.calls if not any(w in n for w in ("Free", "Destroy", "Rel"))]
    starting = sorted(set(starting) - {"execute_async_v3", *CAPTURE_CALLS})
    assert len(starting) > 10
    for gpu.driver.failing in starting:
        with pytest.raises(UserError, match=f"{gpu.driver.failing} failed with CUDA_ERROR_OUT_OF"):
            open_backend(model, "tensorrt")
        assert gpu.holds_nothing(), gpu.driver.failing


@pytest.mark.parametrize("failing", [*CAPTURE_CALLS, "the engine"])
def test_it_runs_without_a_cuda_graph_if_capture_fails(gpu, model, log, failing):
    gpu.driver.failing, gpu.capturable = failing, failing != "the engine"
    works(model)
    assert "without a CUDA graph" in log.text and not gpu.driver.calls["cuGraphLaunch"]
    assert gpu.holds_nothing()


def test_rtx_compiles_its_kernels_once_and_again_if_they_are_damaged(monkeypatch, model, cache):
    gpu = GpuDouble(monkeypatch, RTX)
    works(model), works(model)
    assert gpu.compilations == 1
    (kernels,) = cache.glob("*.engine.kernels")
    kernels.write_bytes(kernels.read_bytes()[:-3])
    works(model), works(model)
    assert gpu.compilations == 2 and gpu.built == ["fp16"]


def test_a_precision_that_auto_chose_and_that_does_not_build_gives_way(gpu, model):
    gpu.unbuildable = {"fp16"}
    with pytest.raises(UserError, match="could not build the model in fp16"):
        open_backend(model, "tensorrt", "fp16")
    backend = works(model)
    assert backend.precision == "fp32" and "did not build" in backend.warning
    gpu.unbuildable = set()
    assert works(model).precision == "fp16"


def test_openvino_takes_the_next_precision_if_one_does_not_compile(model, monkeypatch, log):
    def broken_int8(graph, precision, target):
        return graph if precision == "fp32" else onnx.ModelProto()

    monkeypatch.setattr("rgbt_seg_ros.backends.openvino.with_precision", broken_int8)
    monkeypatch.setattr("rgbt_seg_ros.backends.openvino.cpu_target", lambda: "cpu")
    cheap = replace(model, card=replace(model.card, scores={INT8_LOSS: 0}))
    assert works(cheap, "openvino").precision != "int8" and "cannot compile int8" in log.text
    with pytest.raises(UserError, match="cannot compile int8"):
        open_backend(cheap, "openvino", "int8")


def test_a_fault_while_running_is_raised_and_closing_still_works(gpu, model, log):
    backend = open_backend(model, "tensorrt")
    gpu.driver.failing = "cuStreamSynchronize"
    with pytest.raises(UserError, match="cuStreamSynchronize"):
        backend.run(*FRAME)
    gpu.driver.failing = "cuStreamDestroy"
    backend.close()
    assert "cuStreamDestroy failed" in log.text and not gpu.driver.retained


def test_the_cache_key_covers_model_precision_gpu_and_version(gpu, model, monkeypatch, cache):
    works(model), works(model)
    assert gpu.built == ["fp16"]
    works(model, precision="fp32")
    works(load_model(write_model(cache.parent / "other.onnx", seed=1)))
    gpu.driver.name = "Another"
    works(model)
    GpuDouble(monkeypatch, RTX)
    works(model)
    assert len(list(cache.glob("*.engine"))) == 5


@pytest.mark.parametrize("harm", ["empty", "cut short", "one bit", "refused", "wrong results"])
def test_a_bad_entry_is_rebuilt_once(gpu, model, cache, harm):
    works(model)
    (entry,) = cache.glob("*.engine")
    content, engine = entry.read_bytes(), read_engine(entry)
    if harm == "refused":
        write_engine(entry, replace(engine, plan=b"from an older driver"))
    elif harm == "wrong results":
        works(load_model(write_model(cache.parent / "other.onnx", seed=1)))
        (other,) = set(cache.glob("*.engine")) - {entry}
        other.replace(entry)
        gpu.built.pop()
    else:
        flipped = content[:900] + bytes([content[900] ^ 1]) + content[901:]
        entry.write_bytes({"empty": b"", "cut short": content[:-50], "one bit": flipped}[harm])
    works(model), works(model)
    assert gpu.built == ["fp16", "fp16"] and gpu.holds_nothing()


def test_a_cache_that_cannot_be_made_does_not_stop_it(gpu, model, tmp_path, log):
    (tmp_path / "cache").write_text("a file where the folder should be")
    works(model)
    assert "Cannot cache the engine" in log.text


def test_a_full_disk_leaves_no_partial_entry(gpu, model, cache, monkeypatch, log):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    works(model)
    assert "No space left" in log.text
    assert [path.suffix for path in cache.iterdir()] == [".lock"]


def until(condition):
    return any(condition() or time.sleep(0.01) for _ in range(6000))


def test_of_two_starting_together_one_builds(gpu, model, log):
    gpu.during_build = lambda config: until(lambda: "Waiting for another" in log.text)
    with ThreadPoolExecutor(2) as pool:
        starts = [pool.submit(open_backend, model, "tensorrt") for _ in range(2)]
    assert [start.result().precision for start in starts] == ["fp16", "fp16"]
    assert gpu.built == ["fp16"]


def test_a_long_build_reports_progress_and_stops_on_ctrl_c(gpu, model, monkeypatch, log, cache):
    def build(config):
        monitor = config.progress_monitor
        monitor.phase_start("Timing kernels", None, 9)
        monitor.step_complete("Timing kernels", 3)
        until(lambda: "Timing kernels, step 4 of 9" in log.text)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return not until(lambda: not monitor.step_complete("Timing kernels", 4))

    monkeypatch.setattr("rgbt_seg_ros.backends.tensorrt.build.REPORT_EVERY_S", 0.01)
    gpu.during_build = build
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            open_backend(model, "tensorrt")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert "step 4 of 9" in log.text and not gpu.built and not list(cache.glob("*.engine"))


def test_an_fp32_engine_may_round_as_a_real_one_does_but_no_further(gpu, model):
    gpu.rounding = 2
    works(model, precision="fp32")
    gpu.rounding = 4
    with pytest.raises(UserError, match="confidence is off"):
        open_backend(model, "tensorrt", "fp32")


def test_wrong_fp16_is_rebuilt_in_fp32_and_every_start_says_so(gpu, model, log):
    gpu.miscompiled = {"fp16"}
    for _ in range(2):
        backend = works(model)
        assert backend.precision == "fp32" and "did not reproduce" in backend.warning
    assert gpu.built == ["fp16", "fp32"] and "Rebuilding in fp32" in log.text
    assert gpu.holds_nothing()


def test_an_engine_that_is_always_wrong_is_neither_used_nor_cached(gpu, model, cache):
    gpu.miscompiled = {"int8", "fp16", "fp32"}
    with pytest.raises(UserError, match="fp32 engine gives wrong results"):
        open_backend(model, "tensorrt", "int8")
    assert gpu.built == ["int8", "fp16", "fp32"]
    assert gpu.holds_nothing() and not list(cache.glob("*.engine"))


@pytest.mark.parametrize(
    "cause", ["import TensorRT", "import cuda-bindings", "cuInit", "out of workspace", "too old"]
)
def test_an_unusable_gpu_stops_tensorrt_and_makes_auto_warn(gpu, model, monkeypatch, cause):
    if "import" in cause:
        missing = "tensorrt" if "TensorRT" in cause else "cuda.bindings.driver"
        monkeypatch.setitem(sys.modules, missing, None)
    elif cause == "too old":
        sys.modules["tensorrt"].__version__ = "8.5.2"
    gpu.driver.failing, gpu.during_build = cause, lambda config: False
    with pytest.raises(UserError, match=cause):
        open_backend(model, "tensorrt")
    backend = works(model, "auto", "fp16")
    assert backend.name != "tensorrt" and "on the CPU" in backend.warning
    assert cause in backend.warning


def test_auto_takes_the_gpu_else_the_fastest_cpu_back_end_and_says_why(
    gpu, model, log, monkeypatch
):
    assert works(model, "auto").precision == "fp16"
    assert "tensorrt in fp16: there is an NVIDIA GPU" in log.text
    gpu.present = False
    backend = works(model, "auto")
    assert (backend.name, backend.warning) == ("openvino", None) and "no NVIDIA GPU" in log.text
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert works(model, "auto").name == "onnxruntime"


def test_an_engine_file_stands_alone_and_needs_no_build(gpu, cli, tmp_path, cache):
    source, out = write_model(tmp_path / "source.onnx"), tmp_path / "tiny.engine"
    assert (
        "passed the guard" in cli("build-engine", source, "--out", out, "--precision=int8").stderr
    )
    source.unlink()
    assert load_model(out).card == CARD
    assert works(load_model(out)).precision == "int8"
    assert gpu.built == ["int8"] and not cache.exists()


def test_an_engine_file_from_another_gpu_is_rebuilt_from_its_model(gpu, model, cli, tmp_path):
    write_engine_of(model, cli, out := tmp_path / "tiny.engine")
    gpu.driver.name = "Another"
    works(load_model(out)), works(load_model(out))
    assert gpu.built == ["fp16", "fp16"]


@pytest.mark.parametrize(
    ("wrong", "built"), [(set(), ["fp16"]), ({"fp16"}, ["fp16", "fp16", "fp32"])]
)
def test_an_engine_built_with_no_gpu_is_checked_on_load(
    monkeypatch, model, cli, tmp_path, wrong, built
):
    gpu = GpuDouble(monkeypatch, RTX)
    gpu.present, gpu.miscompiled = False, wrong
    write_engine_of(model, cli, out := tmp_path / "tiny.engine")
    assert not gpu.driver.calls
    assert "no NVIDIA GPU was found for tiny.engine" in works(load_model(out), "auto").warning
    gpu.present = True
    assert works(load_model(out)).precision == built[-1] and gpu.built == built


def write_engine_of(model, cli, out):
    assert cli("build-engine", model.path, "--out", out).returncode == 0
