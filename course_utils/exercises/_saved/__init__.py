"""The learner's answers in their saved notebooks. Start at recall.py."""
