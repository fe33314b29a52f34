"""From a JAX function to an ONNX file. It needs the `onnx` extra."""
