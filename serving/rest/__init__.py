"""The parts of the embedded server, which speaks TF Serving's REST protocol."""
