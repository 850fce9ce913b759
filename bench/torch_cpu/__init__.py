"""PyTorch on the CPU, with each allocator in a process of its own."""
