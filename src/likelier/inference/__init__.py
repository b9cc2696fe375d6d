"""Inference backends behind one protocol, `backend.InferenceBackend`."""
