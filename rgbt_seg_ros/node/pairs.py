"""The node's pairs of cameras, from configuring until cleaning up."""

import logging
from collections.abc import Callable, Collection, Mapping

import cv2
from rclpy.node import Node

from ..inference.preprocessor import refuse_rig_with_aligned
from ..inference.segmenter import Segmenter
from ..stream.engines import Engines, engine_settings
from ..stream.outputs import Outputs
from ..stream.rig_sources import given_rig
from ..stream.settings import Settings, errors_of
from .environment import release_freed_memory
from .inputs import check_topics
from .log import logging_for
from .messages import LIVE_MESSAGES
from .publishers import Publishers
from .session import Session, Setup, new_matcher
from .watchdog import Watchdog

log = logging.getLogger(__name__)

_LAST_RESORT_S = 5

Patiently = Callable[[Callable[[], Segmenter]], Segmenter]
"""Runs a slow load while the node goes on reporting."""


class Pairs:
    """Each has its own topics, threads and state. All that they share is their engines.

    Everything is by the pair's name, which is empty for the only pair of a node without `cameras`.
    """

    def __init__(self, node: Node, patiently: Patiently) -> None:
        self.sessions: dict[str, Session] = {}
        self._node, self._patiently, self._engines = node, patiently, Engines()
        self._setups: dict[str, Setup] = {}
        self._publishers: dict[str, Publishers] = {}
        self._watchdog: Watchdog | None = None

    @property
    def is_configured(self) -> bool:
        return bool(self._publishers)

    @property
    def is_loaded(self) -> bool:
        return bool(self._setups)

    def configure(self, settings: Mapping[str, Settings], names: Collection[str] = ()) -> None:
        """Loads the models and creates the outputs, or changes the pairs to new settings.

        All that can fail comes first, while the pairs run on, so that an error changes nothing.
        A model or a rig among `names` is read again, although its path may be the same.
        """
        try:
            setups = {pair: self._prepare(pair, each, names) for pair, each in settings.items()}
            for pair, setup in setups.items():
                if setup is not self._setups.get(pair):
                    with logging_for(pair):
                        self._adopt(pair, setup)
        finally:
            self._engines.keep_only(setup.segmenter for setup in self._setups.values())
            release_freed_memory()
        if self.sessions:
            self._watch()

    def start(self, settings: Mapping[str, Settings]) -> None:
        if len(settings) > 1:
            cv2.setNumThreads(1)  # Its helpers would spin on the cores that other pairs need.
        self.configure(settings)
        for pair in self._setups:
            with logging_for(pair):
                self._start(pair)
        self._watch()

    def check(self) -> None:
        """Call about once a second. Raises if a thread has died or hangs."""
        for session in self.sessions.values():
            session.check()
        if self._watchdog:
            self._watchdog.feed()

    def stop(self) -> None:
        """Frees the models too, so that an inactive node holds no GPU memory."""
        if self._watchdog:
            self._watchdog.close()
        self._watchdog = None
        while self.sessions:
            self.sessions.popitem()[1].close()
        self._setups.clear()
        self._engines.keep_only(())
        release_freed_memory()

    def close(self) -> None:
        self.stop()
        while self._publishers:
            self._publishers.popitem()[1].close()

    def _prepare(self, pair: str, settings: Settings, names: Collection[str]) -> Setup:
        old = self._setups.get(pair)
        is_set = {name: bool({name, f"{pair}.{name}"} & {*names}) for name in ("model", "rig")}
        if old and old.settings == settings and not any(is_set.values()):
            return old
        with errors_of(pair):
            # Faults that are quick to find are named before an engine takes minutes to build.
            check_topics(self._node, settings, pair)
            matcher = new_matcher(settings)
            refuse_rig_with_aligned(settings.rig, settings.aligned)
            rig = old.rig if old and not is_set["rig"] else given_rig(settings)
            if old and not is_set["model"] and _same_engine(old.settings, settings):
                segmenter = old.segmenter.with_roi(settings.roi or None)
            else:
                segmenter = self._patiently(lambda: self._engines.load(settings))
            node = self._node.get_fully_qualified_name()
            outputs = Outputs(settings, segmenter.card, LIVE_MESSAGES, node, pair)
            setup = Setup(settings, segmenter, outputs, matcher, rig)
            if session := self.sessions.get(pair):
                session.check_fits(setup)
            return setup

    def _adopt(self, pair: str, setup: Setup) -> None:
        if pair not in self._publishers:
            self._publishers[pair] = Publishers(self._node, pair)
        old, self._setups[pair] = self._setups.get(pair), setup
        if not old or str(old.outputs.autoware) != str(setup.outputs.autoware):
            log.info("Autoware classes: %s.", setup.outputs.autoware)
        self._publishers[pair].announce(setup.outputs)
        if (session := self.sessions.get(pair)) and not session.change(setup):
            self.sessions.pop(pair).close()
            self._start(pair)

    def _start(self, pair: str) -> None:
        setup = self._setups[pair]
        session = self.sessions[pair] = Session(self._node, pair, setup, self._publishers[pair])
        topics = " and ".join(camera.source.topic for camera in session.inputs.values())
        log.info("Segmenting %s with '%s'.", topics, setup.segmenter.card.name)

    def _watch(self) -> None:
        timeouts_s = (setup.settings.inference_timeout for setup in self._setups.values())
        limit_s = max(timeouts_s) + _LAST_RESORT_S
        if self._watchdog and self._watchdog.limit_s != limit_s:
            self._watchdog.close()
            self._watchdog = None
        self._watchdog = self._watchdog or Watchdog(limit_s)


def _same_engine(first: Settings, second: Settings) -> bool:
    return engine_settings(first) == engine_settings(second)
