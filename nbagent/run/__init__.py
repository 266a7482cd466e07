"""The parts of one run, which `nbagent.loop` puts together."""
