"""The networks, by the name that a recipe gives."""

from rgbt_seg_ros.core.errors import unknown_name

from ..settings import parse_settings
from .base import Network, NetworkSpec
from .cainet import CAINet
from .cfanet import CFANet
from .realtime import RealtimeNet
from .teacher import Teacher

NETWORKS: dict[str, type[Network]] = {
    "realtime": RealtimeNet,
    "cainet": CAINet,
    "cfanet": CFANet,
    "teacher": Teacher,
}


def build_network(spec: NetworkSpec, pretrained: bool = False) -> Network:
    if spec.network not in NETWORKS:
        raise unknown_name("network", spec.network, NETWORKS)
    network = NETWORKS[spec.network]
    return network(spec, parse_settings(network.Options, spec.options, "options."), pretrained)
