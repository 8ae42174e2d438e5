"""The scripts that people write without mottle."""
