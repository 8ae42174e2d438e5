"""What the tasks share: reading, results and prediction."""
