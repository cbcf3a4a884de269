"""What `nnx-verify upgrade` runs inside each Python process of the user's program."""
