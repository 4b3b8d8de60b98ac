"""Drafts contracts and their next versions."""
