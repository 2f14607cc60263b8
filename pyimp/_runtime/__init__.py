"""What every part runs on: kernels, the parallel map, memory, random sources and display."""
