"""Recording a model's replies, to replay them without the model. `recording.py` is the front door."""
