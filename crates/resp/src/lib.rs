//! RESP2 and RESP3: parses requests in place and writes replies.
