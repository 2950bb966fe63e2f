"""Measures Quorate against Redis Cluster and Valkey Cluster. Run it with `scripts/bench`."""
