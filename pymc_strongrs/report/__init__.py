"""A verdict on a trace or a study, with the evidence for it."""
