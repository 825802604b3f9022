"""Input resolution and command execution, shared by both front ends."""
