"""Clients of the systems that run jobs. `base` is the contract that each of them keeps."""
