"""Imports ONNX models. The onnx and onnxruntime packages are imported only when a model is passed."""
