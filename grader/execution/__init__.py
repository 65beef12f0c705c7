"""The trusted side of running a notebook: the kernel session, its cells and the RPC client."""
