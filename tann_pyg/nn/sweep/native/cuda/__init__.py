"""The kernel for NVIDIA's GPUs, in Triton, which comes with torch's builds for Linux."""
