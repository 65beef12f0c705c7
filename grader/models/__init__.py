"""Frozen data classes and the RPC protocol, which every layer shares."""
