"""Of Triton's extension, only what programs call directly."""
