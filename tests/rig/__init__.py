"""Starts, breaks and stops clusters of real processes: Quorate, Redis and Valkey."""
