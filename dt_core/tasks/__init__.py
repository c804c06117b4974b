"""The pieces that a plan is cut into. Each is small to send, has no side effects, and returns one record."""
