"""The ZeroMQ service. What messages mean is kept apart from the sockets that carry them."""

DEFAULT_ADDRESS = "tcp://127.0.0.1:5570"
DEFAULT_PUBLISH_ADDRESS = "tcp://127.0.0.1:5571"
DEFAULT_TIMEOUT = 10.0
