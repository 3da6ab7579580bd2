"""From a stream of frames to events: the listeners, the endpoint rules and the wake state."""
