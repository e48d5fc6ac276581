"""Inference: OpenVINO in INT8 on a CPU, and half precision with CUDA graphs on a GPU."""
