"""An analysis as a notebook that runs without the agent."""
