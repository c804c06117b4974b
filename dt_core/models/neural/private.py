"""All that reaches into Keras's private attributes. Its version is bounded for this."""

from typing import Any


def only_reader(layer: Any) -> Any:
    """The layer that takes its output, if that takes nothing else and nothing else takes it."""
    if not len(layer._inbound_nodes) == len(layer._outbound_nodes) == 1:
        return None
    reader = layer._outbound_nodes[0].operation
    return reader if len(reader._inbound_nodes) == 1 else None


def adam_moments(optimizer: Any, variable: Any) -> tuple[Any, Any]:
    index = optimizer._get_variable_index(variable)
    return optimizer._momentums[index], optimizer._velocities[index]
