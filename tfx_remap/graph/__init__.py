"""From a spec to TensorFlow graphs, and back from a saved one."""
