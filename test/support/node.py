"""The real node in its own process, with cameras and listeners on real topics in this one."""

import json
import os
import signal
import subprocess
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import pytest

from rgbt_seg_ros.core.units import SECOND
from rgbt_seg_ros.node.environment import NODE_COMMAND, child_environment, transport_variables
from rgbt_seg_ros.sensors.messages import stamp_ns_of
from rgbt_seg_ros.stream.settings import in_pair
from support.streams import START_NS, rgb_picture, thermal_picture

rclpy = pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray  # noqa: E402
from lifecycle_msgs.srv import ChangeState  # noqa: E402
from rcl_interfaces.srv import SetParameters  # noqa: E402
from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.parameter import Parameter  # noqa: E402
from sensor_msgs.msg import Image  # noqa: E402

from rgbt_seg_ros.node.messages import header, image_message, values_of  # noqa: E402

OK, WARN, ERROR = b"\0", b"\1", b"\2"
BOX = (40, 30, 10, 30)
PATIENCE_S = 45

_namespaces = (f"/rig_{os.getpid()}_{index}" for index in count())


def warm(index):
    return thermal_picture(index, person=BOX)


def pixels_of(image):
    assert image.step * image.height == len(image.data)
    return np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, -1).squeeze()


@dataclass
class Camera:
    """`draw` gives a frame's pixels or message from its index; None stops the camera."""

    publisher: Any
    draw: Any
    hz: float = 30
    clock_ns: int | None = 0
    """Added to its stamps. None makes them zero."""
    delay_ns: int = 0
    encoding: str | None = None
    frame_id: str = "camera"
    index: int = 0

    def due_ns(self):
        return int(self.index * SECOND / self.hz) + self.delay_ns

    def send(self):
        stamp_ns = START_NS + self.due_ns() - self.delay_ns
        stamped = header(0 if self.clock_ns is None else stamp_ns + self.clock_ns, self.frame_id)
        self.index += 1
        if self.draw:
            drawn = self.draw(self.index)
            if isinstance(drawn, np.ndarray):
                drawn = image_message(drawn, stamped, self.encoding)
            drawn.header = stamped
            self.publisher.publish(drawn)


class Bench:
    """One namespace. Its cameras run only inside `until`, and slow down on a loaded machine."""

    def __init__(self):
        self.namespace = next(_namespaces)
        self.context = rclpy.Context()
        with pytest.MonkeyPatch.context() as patch:
            for name, value in transport_variables().items():
                patch.setenv(name, value)
            rclpy.init(context=self.context, args=[])
            self.ros = rclpy.create_node("bench", namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.ros)
        self.cameras, self.process, self.heard = [], None, defaultdict(lambda: deque(maxlen=300))
        self._log = NamedTemporaryFile()  # noqa: SIM115
        self._played_ns = 0
        self.ros.create_subscription(DiagnosticArray, "/diagnostics", self._diagnosed, 50)
        self.listen("mask")
        self.listen("status", DiagnosticArray)

    def start(self, *words, command=NODE_COMMAND, **parameters):
        words = ["--ros-args", "-r", f"__ns:={self.namespace}", *words]
        for name, value in parameters.items():
            words += ["-p", f"{name}:={json.dumps(value, default=str)}"]
        return self.run(*command, *words)

    def run(self, *command, tuned=True):
        variables = (child_environment() if tuned else dict(os.environ)) | {"PYTHONUNBUFFERED": "1"}
        self.process = subprocess.Popen(
            command, env=variables, stdout=self._log, stderr=subprocess.STDOUT
        )
        return self

    def camera(self, topic, draw, kind=Image, qos=10, **options):
        camera = Camera(self.ros.create_publisher(kind, topic, qos), draw, **options)
        camera.index = int(self._played_ns * camera.hz / SECOND)
        self.cameras.append(camera)
        return camera

    def both_cameras(self, **options):
        return self.camera("rgb/image", rgb_picture, **options), self.camera(
            "thermal/image", warm, **options
        )

    def listen(self, topic, kind=Image, qos=30, pair=""):
        heard = self.heard[in_pair(pair, topic)]
        topic = in_pair(pair, f"segmentation/{topic}")
        self.ros.create_subscription(kind, topic, lambda m: heard.append(m), qos)
        return heard

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def memory_mb(self):
        resident_pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return resident_pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def until(self, condition, alive=True):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := condition()):
            assert time.monotonic() < deadline, self.log
            assert not (alive and self.process and self.process.poll() is not None), self.log
            camera = min(self.cameras, key=Camera.due_ns, default=None)
            due_ns = camera.due_ns() if camera else self._played_ns + SECOND // 30
            send_at = time.monotonic() + (due_ns - self._played_ns) / SECOND
            while (left_s := send_at - time.monotonic()) > 0:
                self.executor.spin_once(left_s)
            self._played_ns = max(self._played_ns, due_ns)
            if camera:
                camera.send()
        return found

    def play(self, seconds):
        end_ns = self._played_ns + seconds * SECOND
        self.until(lambda: self._played_ns >= end_ns)

    def masks_from(self, sensors, frames=3):
        """Waits for that many new masks whose status names these sensors, and gives them."""
        for topic in ("mask", "status"):
            self.heard[topic].clear()

        def found():
            statuses = self.heard["status"]
            stamps = {
                stamp_ns_of(s) for s in statuses if values_of(s.status[0])["sensors"] == sensors
            }
            masks = [mask for mask in self.heard["mask"] if stamp_ns_of(mask) in stamps]
            return len(masks) >= frames and masks

        return self.until(found)

    def diagnosis(self, level, words=""):
        """Waits for new diagnostics of that level with these words, and gives their values."""
        reports = self.heard["diagnostics"]
        reports.clear()
        return values_of(
            self.until(lambda: [r for r in reports if r.level == level and words in r.message])[-1]
        )

    def call(self, service, kind, **request):
        client = self.ros.create_client(kind, f"segmentation_node/{service}")
        self.until(client.service_is_ready)
        answer = client.call_async(kind.Request(**request))
        self.until(answer.done)
        self.ros.destroy_client(client)
        return answer.result()

    def set(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call("set_parameters", SetParameters, parameters=parameters).results[0]

    def transition(self, label):
        transition = ChangeState.Request().transition
        transition.id = {"configure": 1, "cleanup": 2, "activate": 3, "deactivate": 4}[label]
        return self.call("change_state", ChangeState, transition=transition).success

    def exit_code(self):
        self.until(lambda: self.process.poll() is not None, alive=False)
        return self.process.returncode

    def close(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            try:
                self.process.wait(PATIENCE_S)
            finally:
                self.process.kill()
        self.executor.shutdown()
        self.ros.destroy_node()
        rclpy.shutdown(context=self.context)
        self._log.close()

    def _diagnosed(self, message):
        ours = [s for s in message.status if s.name.startswith(f"{self.namespace}/")]
        self.heard["diagnostics"].extend(ours)


@contextmanager
def open_bench():
    bench = Bench()
    try:
        yield bench
    finally:
        bench.close()
