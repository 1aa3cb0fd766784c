"""Listens to the live topics, and to the node if one is running."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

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
from ...stream.outputs import TOPICS, status_name
from ...stream.pairing import Sensor
from ...stream.settings import NAMES, PAIR_NAMES, Settings, about, chosen_pair, in_pair
from ..geometry_inputs import GeometryInputs
from ..inputs import Input, Receiver, candidate_topics, find_source, pair_name
from ..main import start_ros
from ..messages import values_of
from .findings import Examination, gpu_faults

_DISCOVERY_S = 3.5
"""Fast DDS announces itself every three seconds."""
_OTHER_RIGS_S, _ANSWER_S, _STEP_S = 1.2, 10.0, 0.1


@dataclass(frozen=True)
class Report:
    heard: list[str]
    faults: list[Fault]
    """Those of level OK are notes."""


@dataclass(frozen=True)
class Request:
    """What is not given comes from a running node."""

    topics: Mapping[str, str] = field(default_factory=dict)
    """By kind of camera."""
    pairs: Mapping[str, Settings] | None = None
    camera: str | None = None
    """The one pair to examine."""
    seconds: float = 3.0


def consult(request: Request, namespace: str | None) -> Report:
    namespace = None if namespace is None else "/" + namespace.strip("/")
    try:
        validate_namespace(namespace or "/")
        for topic in request.topics.values():
            validate_topic_name(topic)
    except NameValidationException as error:
        raise UserError(str(error)) from error
    context = rclpy.Context()
    start_ros(args=[], context=context)
    visit = _Visit(context, namespace)
    try:
        return visit.report(request)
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
        self._statuses: dict[str, dict[str, DiagnosticStatus]] = {}
        """The latest, by node and by pair."""
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._diagnosed, 200)

    def report(self, request: Request) -> Report:
        name = self._find_node()
        pairs = request.pairs or (self._settings_of(name) if name else None)
        pairs = pairs or {request.camera or "": Settings()}
        if request.camera or request.topics:
            pair = chosen_pair(pairs, request.camera, name or "The parameter file")
            pairs = {pair: pairs[pair]}
        # The node reports on all its pairs at once, but they arrive one by one.
        statuses = self._statuses.get(name, {})
        self._spin(_OTHER_RIGS_S, until=lambda: not name or pairs.keys() <= statuses.keys())
        values = {pair: values_of(statuses[pair]) if pair in statuses else {} for pair in pairs}
        examinations, ended_ns = self._listen(pairs, values, request)
        image_topics = self._image_topics()

        heard, faults = list[str](), list[Fault]()
        for pair, examination in examinations.items():
            found = list(examination.faults(image_topics, ended_ns, pair))
            watched = [each.topic for each in examination.heard.values()]
            outputs = (in_pair(pair, f"segmentation/{topic}") for topic in TOPICS if name)
            found += self._qos_faults(watched + [f"{name.rpartition('/')[0]}/{t}" for t in outputs])
            if pair in statuses and not any(fault.level for fault in found):
                found += _own_fault(statuses[pair])
            heard += (about(pair, examination.summary(sensor)) for sensor in examination.heard)
            faults += (replace(fault, text=about(pair, fault.text)) for fault in found)
        backends = {values[pair].get("backend", pairs[pair].backend) for pair in pairs}
        gpu = dict.fromkeys(fault for backend in sorted(backends) for fault in gpu_faults(backend))
        faults = [f for f in faults if not (gpu and f.kind is Code.SLOW_BACKEND)] + list(gpu)
        running = sorted({each.get("backend", "no back end yet") for each in values.values()})
        node = f"{name}, on {' and '.join(running)}" if name else "not running"
        return Report([*heard, f"node: {node}"], faults)

    def _find_node(self) -> str:
        """Its full name, or nothing if none is running."""
        self._spin(_DISCOVERY_S, until=lambda: bool(self._statuses))
        inside = self.node.get_namespace().rstrip("/")
        status_topic = re.compile(rf"{inside}(/\w+)?/segmentation/status")
        topics = (t for t, _ in self.node.get_topic_names_and_types() if status_topic.fullmatch(t))
        if any(map(self.node.count_publishers, topics)):
            self._spin(_ANSWER_S, until=lambda: bool(self._statuses))
        if self._statuses and self._namespace is None:
            self._spin(_OTHER_RIGS_S)
        if len(self._statuses) > 1:
            nodes = ", ".join(sorted(self._statuses))
            raise UserError(f"Several nodes are running ({nodes}). Choose one with --namespace.")
        return next(iter(self._statuses), "")

    def _spin(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s and not until():
            self.executor.spin_once(_STEP_S)

    def _diagnosed(self, message: DiagnosticArray) -> None:
        for status in message.status:
            node, pair = status.hardware_id, values_of(status).get("camera", "")
            namespace = node.rpartition("/")[0] or "/"
            if status.name == status_name(node, pair) and self._namespace in (None, namespace):
                self._statuses.setdefault(node, {})[pair] = status

    def _settings_of(self, name: str) -> dict[str, Settings]:
        client = self.node.create_client(GetParameters, f"{name}/get_parameters")
        self._spin(_ANSWER_S, until=client.service_is_ready)

        def ask(names: tuple[str, ...], prefix: str = "") -> dict[str, Any]:
            answer = client.call_async(GetParameters.Request(names=[prefix + n for n in names]))
            self._spin(_ANSWER_S, until=answer.done)
            if not answer.done():
                said = next(iter(self._statuses[name].values())).message
                raise UserError(f"{name} does not answer. It says: {said}")
            values = map(parameter_value_to_python, answer.result().values)
            return dict(zip(names, values, strict=True))

        shared = Settings(**ask(NAMES))
        pairs = {pair: replace(shared, **ask(PAIR_NAMES, f"{pair}.")) for pair in shared.cameras}
        return pairs or {"": shared}

    def _inputs(
        self, pair: str, settings: Settings, values: Mapping[str, str], request: Request
    ) -> tuple[Modality, dict[Sensor, Input]]:
        """`values` are those of the pair's diagnostics."""
        usual = {kind: settings.topic(kind, pair) for kind in ("rgb", *MODALITIES)}
        nodes = {kind: values[key] for kind in usual if (key := f"{kind}_topic") in values}
        named = (kind for known in (request.topics, nodes) for kind in MODALITIES if kind in known)
        published = (
            kind
            for kind in MODALITIES
            if find_source(self.node, candidate_topics(self.node, usual[kind], kind, "auto"))
        )
        modality = next(named, None) or (
            load_model(settings.model).card.modality
            if request.pairs
            else next(published, DEFAULT_MODALITY)
        )
        topics = {**usual, **nodes, **request.topics}
        kinds: dict[Sensor, str] = {"rgb": "rgb", "aux": modality}
        return modality, {s: Input(self.node, k, settings, topics[k]) for s, k in kinds.items()}

    def _listen(
        self,
        pairs: Mapping[str, Settings],
        values: Mapping[str, Mapping[str, str]],
        request: Request,
    ) -> tuple[dict[str, Examination], int]:
        """To all pairs at once, as the node does. Also gives the time at which it stopped."""
        examinations, receivers = {}, {}
        with ExitStack() as stack:
            for pair, settings in pairs.items():
                modality, inputs = self._inputs(pair, settings, values[pair], request)
                name = pair_name(inputs.values())
                examination = examinations[pair] = Examination(settings, modality, name, len(pairs))
                geometry = GeometryInputs(self.node, inputs, examination.sources)
                receivers[pair] = Receiver(self.node, inputs, geometry, partial(_add, examination))
                stack.enter_context(closing(receivers[pair]))
            self._spin(request.seconds)
            ended_ns = time.monotonic_ns()
        for pair, receiver in receivers.items():
            receiver.check()
            for sensor, camera in receiver.inputs.items():
                heard = examinations[pair].heard[sensor]
                heard.topic, heard.has_publisher = camera.source.topic, camera.has_publisher
        return examinations, ended_ns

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


def _add(examination: Examination, sensor: Sensor, message: Any, sequence: int) -> None:
    examination.add(sensor, message, time.monotonic_ns(), sequence)


def _own_fault(status: DiagnosticStatus) -> Iterator[Fault]:
    if level := Level(status.level[0]):
        code = values_of(status)["faults"].partition(",")[0]
        yield Fault.from_code(code, level, f"The node says: {status.message}")
