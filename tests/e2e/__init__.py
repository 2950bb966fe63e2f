"""Tests of what users see, against real processes and real clients."""
