"""Listens to the live topics, and to the node if one is running."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import GetParameters
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import QoSCompatibility, qos_check_compatible
from rclpy.validate_namespace import validate_namespace
from rclpy.validate_topic_name import validate_topic_name

from ...core.errors import UserError
from ...core.faults import Code, Fault, Level
from ...core.modalities import DEFAULT_MODALITY, MODALITIES, Modality
from ...models.model import load_model
from ...stream.pairing import Sensor
from ...stream.settings import NAMES, Settings
from ..geometry_inputs import GeometryInputs
from ..inputs import Input, Receiver, candidate_topics, find_source, pair_name
from ..main import start_ros
from ..messages import STATUS_SUFFIX, values_of
from ..publishers import TOPICS
from .findings import Examination, gpu_faults

_DISCOVERY_S = 3.5
"""Fast DDS announces itself every three seconds."""
_OTHER_RIGS_S, _ANSWER_S, _STEP_S = 1.2, 10.0, 0.1


@dataclass(frozen=True)
class Report:
    heard: list[str]
    faults: list[Fault]
    """Those of level OK are notes."""


def consult(
    topics: Mapping[str, str], settings: Settings | None, namespace: str | None, seconds: float
) -> Report:
    """`topics` are by kind of camera. What is not given comes from a running node."""
    namespace = None if namespace is None else "/" + namespace.strip("/")
    try:
        validate_namespace(namespace or "/")
        for topic in topics.values():
            validate_topic_name(topic)
    except NameValidationException as error:
        raise UserError(str(error)) from error
    context = rclpy.Context()
    start_ros(args=[], context=context)
    visit = _Visit(context, namespace)
    try:
        return visit.report(topics, settings, seconds)
    finally:
        visit.executor.shutdown()
        visit.node.destroy_node()
        rclpy.shutdown(context=context)


class _Visit:
    def __init__(self, context: rclpy.Context, namespace: str | None) -> None:
        self.node = rclpy.create_node("rgbt_seg_doctor", namespace=namespace, context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self._namespace = namespace
        self._statuses: dict[str, DiagnosticStatus] = {}
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._diagnosed, 50)

    def report(self, given: Mapping[str, str], settings: Settings | None, seconds: float) -> Report:
        self._spin(_DISCOVERY_S, until=lambda: bool(self._statuses))
        if self.node.count_publishers("segmentation/status"):
            self._spin(_ANSWER_S, until=lambda: bool(self._statuses))
        if self._statuses and self._namespace is None:
            self._spin(_OTHER_RIGS_S)
        if len(self._statuses) > 1:
            nodes = ", ".join(sorted(self._statuses))
            raise UserError(f"Several nodes are running ({nodes}). Choose one with --namespace.")
        name, status = next(iter(self._statuses.items()), (None, None))
        values = values_of(status) if status else {}
        topics = {k.removesuffix("_topic"): v for k, v in values.items() if k.endswith("_topic")}
        modality = self._modality(given, topics, settings)
        settings = settings or (self._settings_of(name) if name else Settings())

        examination = self._listen(modality, topics | dict(given), settings, seconds)
        faults = list(examination.faults(self._image_topics(), time.monotonic_ns()))
        watched = [heard.topic for heard in examination.heard.values()]
        if name:
            watched += [f"{name.rpartition('/')[0]}/segmentation/{topic}" for topic in TOPICS]
        faults += self._qos_faults(watched)
        faults += gpu_faults(values.get("backend", settings.backend))
        latest = self._statuses.get(name or "")
        if latest and latest.level[0] and not any(fault.level for fault in faults):
            code, level = values_of(latest)["faults"].partition(",")[0], Level(latest.level[0])
            faults.append(Fault.from_code(code, level, f"The node says: {latest.message}"))
        heard = [examination.summary(sensor) for sensor in examination.heard]
        node = f"{name}, on {values.get('backend', 'no back end yet')}" if name else "not running"
        return Report([*heard, f"node: {node}"], faults)

    def _spin(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s and not until():
            self.executor.spin_once(_STEP_S)

    def _diagnosed(self, message: DiagnosticArray) -> None:
        for status in message.status:
            namespace = status.hardware_id.rpartition("/")[0] or "/"
            if status.name.endswith(STATUS_SUFFIX) and self._namespace in (None, namespace):
                self._statuses[status.hardware_id] = status

    def _modality(
        self, given: Mapping[str, str], nodes: Mapping[str, str], settings: Settings | None
    ) -> Modality:
        kinds = tuple(MODALITIES)
        for kind in (kind for topics in (given, nodes) for kind in kinds if kind in topics):
            return kind
        if settings:
            return load_model(settings.model).card.modality
        for kind in kinds:
            if find_source(self.node, candidate_topics(self.node, f"{kind}/image", kind, "auto")):
                return kind
        return DEFAULT_MODALITY

    def _settings_of(self, name: str) -> Settings:
        client = self.node.create_client(GetParameters, f"{name}/get_parameters")
        self._spin(_ANSWER_S, until=client.service_is_ready)
        answer = client.call_async(GetParameters.Request(names=list(NAMES)))
        self._spin(_ANSWER_S, until=answer.done)
        if not answer.done():
            raise UserError(f"{name} does not answer. It says: {self._statuses[name].message}")
        values = map(parameter_value_to_python, answer.result().values)
        return Settings(**dict(zip(NAMES, values, strict=True)))

    def _listen(
        self, modality: Modality, topics: Mapping[str, str], settings: Settings, seconds: float
    ) -> Examination:
        kinds: dict[Sensor, str] = {"rgb": "rgb", "aux": modality}
        inputs = {
            s: Input(self.node, kind, settings, topics.get(kind)) for s, kind in kinds.items()
        }
        examination = Examination(settings, modality, pair_name(inputs.values()))
        receiver = Receiver(
            self.node,
            inputs,
            GeometryInputs(self.node, inputs, examination.sources),
            lambda sensor, image, count: examination.add(sensor, image, time.monotonic_ns(), count),
        )
        with closing(receiver):
            self._spin(seconds)
        receiver.check()
        for sensor, camera in inputs.items():
            heard = examination.heard[sensor]
            heard.topic, heard.has_publisher = camera.source.topic, camera.has_publisher
        return examination

    def _image_topics(self) -> list[str]:
        return sorted(
            topic
            for topic, _ in self.node.get_topic_names_and_types()
            if find_source(self.node, [topic]) and "/segmentation/" not in topic
        )

    def _qos_faults(self, topics: list[str]) -> Iterator[Fault]:
        for topic in topics:
            for publisher in self.node.get_publishers_info_by_topic(topic):
                for listener in self.node.get_subscriptions_info_by_topic(topic):
                    verdict, why = qos_check_compatible(publisher.qos_profile, listener.qos_profile)
                    if verdict == QoSCompatibility.ERROR:
                        yield Fault(
                            Code.QOS_MISMATCH,
                            Level.ERROR,
                            f"QoS mismatch on {topic}: {listener.node_name} gets nothing from "
                            f"{publisher.node_name}. {why.removeprefix('ERROR: ').rstrip(';')}. "
                            f"Make it ask for no more than is offered: see qos_overrides.{topic}.",
                        )
