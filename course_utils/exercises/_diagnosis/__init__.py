"""Why an answer is wrong, and where. Start at diagnosing.py."""
