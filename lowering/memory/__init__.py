"""Who holds each block of memory, and which writes are made in place."""
