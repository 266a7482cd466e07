"""The parts of one run that `nbagent.loop` is written in terms of."""
