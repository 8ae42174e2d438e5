"""Files that mottle writes and reads back: tables, models and feature files."""
