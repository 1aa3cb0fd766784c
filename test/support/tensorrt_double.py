"""A strict test double for TensorRT and the CUDA driver, for machines with no GPU.

It computes real results with ONNX Runtime, and fails on what a GPU would punish: calls out of
order, wrong sizes or addresses, unpinned memory, a thread with no context, and use after free.
Work on a stream happens only when the stream is synchronised. Each version offers only the flags
that its real bindings have.
"""

import sys
import threading
import weakref
from collections import Counter
from enum import IntEnum
from itertools import count
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx
from cuda.bindings import driver as real_driver
from onnx import TensorProto

from rgbt_seg_ros.models.graph import INPUTS, OUTPUTS, shape_of, tensor_types
from support.backends import exact_runner

_WEAK = "TF32 FP16 INT8 PREFER_PRECISION_CONSTRAINTS"
VERSIONS = {
    "tensorrt 8.6.1": ("EXPLICIT_BATCH EXPLICIT_PRECISION", _WEAK),
    "tensorrt 10.3.0": ("EXPLICIT_BATCH STRONGLY_TYPED", _WEAK),
    "tensorrt 10.16.1.11": ("EXPLICIT_BATCH STRONGLY_TYPED", _WEAK),
    "tensorrt 11.4.0.106": ("STRONGLY_TYPED", "TF32"),
    "tensorrt_rtx 1.7.1.116": ("STRONGLY_TYPED", "TF32 REQUIRE_USER_ALLOCATION"),
}
"""The network flags in bit order, and the builder flags."""

LayerType = IntEnum("LayerType", "MATRIX_MULTIPLY CONVOLUTION CAST ELEMENTWISE")
_LAYERS = {"MatMul": 1, "Conv": 2, "Cast": 3}


class DriverDouble:
    def __init__(self):
        self.name = "Double"
        self.failing = None
        """The name of a driver function that reports an error."""
        self.calls = Counter()
        self.retained, self.held, self.in_use = 0, {}, set()
        self._ids, self._thread = count(1 << 20, 1 << 20), threading.local()

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(real_driver, name)
        assert hasattr(real_driver, name)

        def call(*arguments):
            self.calls[name] += 1
            assert self.calls["cuInit"]
            if name == self.failing:
                if name == "cuStreamEndCapture":  # It ends the capture even as it fails.
                    self.get("stream", arguments[0]).captured = None
                return (real_driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None)
            if not name.startswith(("cuInit", "cuDevice", "cuCtx")):
                self.need_context()
            result = getattr(type(self), f"_{name}")(self, *arguments)
            return (real_driver.CUresult.CUDA_SUCCESS, *([] if result is None else [result]))

        return call

    def need_context(self):
        assert self.retained and getattr(self._thread, "current", False), "no current context"

    def get(self, kind, handle):
        assert (kind, int(handle)) in self.held, f"{handle} is no live {kind}"
        return self.held[kind, int(handle)]

    def enqueue(self, stream, work):
        stream = self.get("stream", stream)
        (stream.queue if stream.captured is None else stream.captured).append(work)

    def _new(self, kind, value, handle=None):
        streams = (each for (k, _), each in self.held.items() if k == "stream")
        assert all(each.captured is None for each in streams), "allocated during a capture"
        handle = handle or next(self._ids)
        self.held[kind, handle] = value
        return handle

    def _free(self, kind, handle):
        self.get(kind, handle)
        del self.held[kind, int(handle)]

    def _copy(self, to, source, size, stream):
        assert self.get(*to).size == self.get(*source).size == size
        self.enqueue(stream, lambda: np.copyto(self.get(*to), self.get(*source)))

    def _cuInit(self, flags):
        assert flags == 0

    def _cuDeviceGet(self, ordinal):
        return real_driver.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return (self.name.encode() + b"\0").ljust(length)

    def _cuDeviceGetAttribute(self, attribute, device):
        return 8

    def _cuDevicePrimaryCtxRetain(self, device):
        self.retained += 1
        return real_driver.CUcontext(7)

    def _cuDevicePrimaryCtxRelease(self, device):
        self.retained -= 1

    def _cuCtxSetCurrent(self, context):
        assert int(context) == 7 and self.retained
        self._thread.current = True

    def _cuMemHostAlloc(self, size, flags):
        memory = np.full(size, 0xAB, np.uint8)
        return self._new("pinned", memory, memory.ctypes.data)

    def _cuMemAlloc(self, size):
        assert size > 0
        return real_driver.CUdeviceptr(self._new("device", np.full(size, 0xCD, np.uint8)))

    def _cuMemFreeHost(self, address):
        self.get("pinned", address).fill(0xEF)
        self._free("pinned", address)

    def _cuMemFree(self, address):
        assert int(address) not in self.in_use, "freed the memory of a live context"
        self._free("device", address)

    def _cuMemcpyHtoDAsync(self, device, host, size, stream):
        self._copy(("device", device), ("pinned", host), size, stream)

    def _cuMemcpyDtoHAsync(self, host, device, size, stream):
        self._copy(("pinned", host), ("device", device), size, stream)

    def _cuStreamCreate(self, flags):
        return real_driver.CUstream(self._new("stream", SimpleNamespace(queue=[], captured=None)))

    def _cuStreamSynchronize(self, stream):
        stream = self.get("stream", stream)
        assert stream.captured is None, "synchronised during a capture"
        while stream.queue:
            stream.queue.pop(0)()

    def _cuStreamDestroy(self, stream):
        self._free("stream", stream)

    def _cuStreamBeginCapture(self, stream, mode):
        assert isinstance(mode, real_driver.CUstreamCaptureMode)
        self.get("stream", stream).captured = []

    def _cuStreamEndCapture(self, stream):
        stream = self.get("stream", stream)
        work, stream.captured = stream.captured, None
        assert work is not None
        return real_driver.CUgraph(self._new("graph", work))

    def _cuGraphInstantiate(self, graph, flags):
        return real_driver.CUgraphExec(self._new("executable", list(self.get("graph", graph))))

    def _cuGraphLaunch(self, executable, stream):
        for work in self.get("executable", executable):
            self.enqueue(stream, work)

    def _cuGraphDestroy(self, graph):
        self._free("graph", graph)

    def _cuGraphExecDestroy(self, executable):
        self._free("executable", executable)


class GpuDouble:
    """Stands in for both libraries until the test ends."""

    def __init__(self, monkeypatch, version="tensorrt 10.3.0"):
        self.driver = DriverDouble()
        self.present = True
        self.miscompiled = set()
        """The precisions whose engines give one class everywhere."""
        self.rounding = 0
        """How far every engine's confidence falls short of the CPU's."""
        self.built = []
        self.unbuildable = set()
        self.capturable = True
        self.compilations = 0
        """How often TensorRT-RTX found no kernels in its runtime cache."""
        self.during_build = lambda config: True
        self.contexts = weakref.WeakSet()
        for name in ("tensorrt", "tensorrt_rtx"):
            module = _tensorrt(self, version) if version.split()[0] == name else None
            monkeypatch.setitem(sys.modules, name, module)
        monkeypatch.setitem(sys.modules, "cuda.bindings.driver", self.driver)
        for user in ("backends", "backends.tensorrt.prebuild", "backends.tensorrt.cuda"):
            monkeypatch.setattr(f"rgbt_seg_ros.{user}.gpu_present", lambda: self.present)

    def holds_nothing(self):
        return not (self.driver.held or self.driver.retained or self.contexts)


class _Network:
    def __init__(self, flags):
        self.flags, self.graph, self.layers = flags, None, []

    num_layers = property(lambda self: len(self.layers))

    def get_layer(self, index):
        return self.layers[index]


class _Layer:
    def __init__(self, node, dtype):
        self.name, self.type = node.name, LayerType(_LAYERS.get(node.op_type, 4))
        self.precision = self.output_type = None
        self.get_output = lambda index: SimpleNamespace(dtype=dtype)

    def set_output_type(self, index, dtype):
        self.output_type = dtype


class _Parser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, source):
        self._network.graph = graph = onnx.load_model_from_string(source)
        onnx.checker.check_model(graph, full_check=True)
        types = tensor_types(graph)
        assert {n for n in types if types[n] == TensorProto.UINT8} == {*INPUTS, *OUTPUTS}
        self._network.layers = [_Layer(node, types[node.output[0]]) for node in graph.graph.node]
        return True


class _Context:
    def __init__(self, gpu, engine, config):
        self._gpu, self._driver, self._engine = gpu, gpu.driver, engine
        self._addresses, self._warm, self._memory = {}, False, None
        self._user_managed = bool(config) and config.strategy.name == "USER_MANAGED"
        self._cache = config and config.cache
        gpu.contexts.add(self)

    def __del__(self):
        self._driver.in_use.discard(self._memory)

    def set_device_memory(self, memory, size):
        assert self._user_managed, "Context not created with user managed device memory"
        assert type(memory) is int and memory % 256 == 0
        assert self._driver.get("device", memory).size >= size >= self._engine.device_memory_size_v2
        self._memory = memory
        self._driver.in_use.add(memory)

    def set_tensor_address(self, name, address):
        assert type(address) is int
        assert self._driver.get("device", address).size == np.prod(self._engine.shapes[name])
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        driver, addresses, context = self._driver, dict(self._addresses), weakref.ref(self)
        driver.need_context()
        driver.calls["execute_async_v3"] += 1
        assert type(stream) is int and len(set(addresses.values())) == 4
        assert self._memory or not self._user_managed, "setDeviceMemoryV2 should be called first"
        assert not self._cache or self._cache(), "the runtime cache was freed"
        if driver.get("stream", stream).captured is not None and not self._gpu.capturable:
            return False
        assert self._warm or driver.get("stream", stream).captured is None, "captured a first run"
        self._warm = True

        def work():
            assert context(), "the execution context was freed"
            engine = context()._engine
            tensors = {
                name: driver.get("device", address).reshape(engine.shapes[name])[0]
                for name, address in addresses.items()
            }
            labels, confidence = engine.run(tensors["rgb"], tensors["aux"][..., 0])
            tensors["confidence"][:] = confidence - np.minimum(confidence, context()._gpu.rounding)
            tensors["labels"][:] = 0 if engine.miscompiled else labels

        driver.enqueue(stream, work)
        return True


class _RuntimeCache:
    def __init__(self, driver):
        self._driver, self.filled = driver, False

    def deserialize(self, blob):
        self._driver.need_context()
        assert blob
        self.filled = blob == self._driver.name.encode()
        return self.filled

    def serialize(self):
        self._driver.need_context()
        return memoryview(self._driver.name.encode() * self.filled)


class _RuntimeConfig:
    def __init__(self, driver, strategy):
        self._driver, self.strategy, self.cache = driver, strategy, None

    def create_runtime_cache(self):
        return _RuntimeCache(self._driver)

    def set_runtime_cache(self, cache):
        self.cache = weakref.ref(cache)
        return True

    def set_execution_context_allocation_strategy(self, strategy):
        self.strategy = strategy


def _precision_of(graph):
    types = set(tensor_types(graph).values())
    return (
        "int8" if TensorProto.INT8 in types else "fp16" if TensorProto.FLOAT16 in types else "fp32"
    )


def _tensorrt(gpu, version):
    trt = ModuleType(version.split()[0])
    trt.__version__, trt.float32, trt.OnnxParser = version.split()[1], TensorProto.FLOAT, _Parser
    trt.NetworkDefinitionCreationFlag = IntEnum("Flag", VERSIONS[version][0], start=0)
    trt.BuilderFlag = IntEnum("BuilderFlag", VERSIONS[version][1])
    trt.ILogger = type("ILogger", (), {"Severity": IntEnum("Severity", "ERROR WARNING INFO")})
    rtx, old, header = "rtx" in version, " 8." in version, f"{version}\n".encode()
    if not old:
        trt.IProgressMonitor = type("IProgressMonitor", (), {})
    if rtx:
        trt.ComputeCapability = IntEnum("ComputeCapability", "CURRENT")
        trt.ExecutionContextAllocationStrategy = IntEnum("Strategy", "STATIC USER_MANAGED")

    class Config:
        __slots__ = (
            "flags",
            *["progress_monitor"] * (not old),
            *["num_compute_capabilities"] * rtx,
        )

        def __init__(self):
            self.flags = {"TF32"}

        def set_flag(self, flag):
            self.flags.add(flag.name)

        def clear_flag(self, flag):
            self.flags.discard(flag.name)

        def set_compute_capability(self, capability, index):
            return gpu.present and (index, self.num_compute_capabilities) == (0, 1)

    class Builder:
        def __init__(self, logger):
            assert gpu.present or rtx
            self._logger = logger

        def create_network(self, bits):
            return _Network({f.name for f in trt.NetworkDefinitionCreationFlag if bits >> f & 1})

        def create_builder_config(self):
            return Config()

        def build_serialized_network(self, network, config):
            precision = _precision_of(network.graph)
            assert ("REQUIRE_USER_ALLOCATION" in config.flags) == rtx
            if "STRONGLY_TYPED" in network.flags:
                assert not config.flags & {"FP16", "INT8"} and " 10.3" not in version
                assert not any(layer.precision for layer in network.layers)
                kinds = set(tensor_types(network.graph).values())
                assert precision == "fp32" or TensorProto.FLOAT16 in kinds, "the rest is fp32"
            else:
                assert network.flags == {"EXPLICIT_BATCH"}
                assert network.graph.opset_import[0].version == 17, "8.6 reads no later opset"
                assert precision == "fp32" or precision.upper() in config.flags
                for layer in network.layers:
                    if "FP16" in config.flags and layer.type == LayerType.MATRIX_MULTIPLY:
                        assert "PREFER_PRECISION_CONSTRAINTS" in config.flags
                        assert layer.precision == layer.output_type == trt.float32
            if precision in gpu.unbuildable or not gpu.during_build(config):
                return self._logger.log(trt.ILogger.Severity.ERROR, "out of workspace")
            gpu.built.append(precision)
            return memoryview(header + network.graph.SerializeToString())

    class Engine:
        def __init__(self, graph, logger):
            self.logger = logger
            self.shapes = {v.name: shape_of(v) for v in (*graph.graph.input, *graph.graph.output)}
            self.run = exact_runner(graph)
            self.miscompiled = _precision_of(graph) in gpu.miscompiled

        def get_tensor_shape(self, name):
            return self.shapes[name]

        device_memory_size_v2 = 4096

        def create_runtime_config(self):
            assert rtx
            return _RuntimeConfig(gpu.driver, trt.ExecutionContextAllocationStrategy.STATIC)

        def create_execution_context(self, config=None):
            gpu.driver.need_context()
            if rtx and (not config or config.strategy.name != "USER_MANAGED"):
                refusal = "kREQUIRE_USER_ALLOCATION requires kUSER_MANAGED"
                return self.logger.log(trt.ILogger.Severity.ERROR, refusal)
            if rtx and not (config.cache and config.cache().filled):
                gpu.compilations += 1
                if config.cache:
                    config.cache().filled = True
            return _Context(gpu, self, config)

    class Runtime:
        def __init__(self, logger):
            self._logger = logger

        def deserialize_cuda_engine(self, plan):
            gpu.driver.need_context()
            if not plan.startswith(header):
                return self._logger.log(trt.ILogger.Severity.ERROR, "version tag does not match")
            return Engine(onnx.load_model_from_string(plan[len(header) :]), self._logger)

    trt.Builder, trt.Runtime = Builder, Runtime
    return trt
