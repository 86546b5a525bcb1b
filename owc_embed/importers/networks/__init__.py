"""Graph construction that the Keras and ONNX importers share."""
