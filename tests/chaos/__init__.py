"""Tries Quorate's guarantees on real processes under real faults."""
