//! Speculative replicas on openraft, and the peer transport.
