"""What the trials' machinery writes to the journal."""

from ..protocol import Event


class Uncontained(Event, tag="uncontained"):
    reason: str
    went_on: bool = False  # the user allowed it
