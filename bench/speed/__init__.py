"""Times opblame beside the tools that it replaces. See docs/speed.md."""
