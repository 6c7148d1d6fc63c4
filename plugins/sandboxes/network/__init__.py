"""All that a sandbox without a network of its own can reach: the model, and the hosts that the plan declares."""

from evx.plugins.sandboxes.network.gateway import check_provider
from evx.plugins.sandboxes.network.hosts import Host
from evx.plugins.sandboxes.network.switchboard import Network

__all__ = ["Host", "Network", "check_provider"]
