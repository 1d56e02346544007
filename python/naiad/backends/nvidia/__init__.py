"""What programs ask of Triton's NVIDIA back end by name."""
