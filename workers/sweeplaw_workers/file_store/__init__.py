"""The implementations of a FileStore, and how a node reaches the one that the server uses."""
