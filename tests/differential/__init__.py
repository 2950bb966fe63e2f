"""The differential fuzzer, run against a real cluster."""
