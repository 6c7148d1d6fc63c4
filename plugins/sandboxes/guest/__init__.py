"""What containers and cloud machines share: they have a file system of their own, so a trial is copied in and out."""

from evx.plugins.sandboxes.guest.machine import File, Machine, Sink, inspect, lifetime
from evx.plugins.sandboxes.guest.session import GuestSession

__all__ = ["File", "GuestSession", "Machine", "Sink", "inspect", "lifetime"]
