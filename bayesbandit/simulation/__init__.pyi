from .streaming import Streaming as Streaming
from .world import World as World
