"""The threads and buffers that join the stages."""
