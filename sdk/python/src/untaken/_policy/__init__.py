"""Policies: reading their files, and applying them to candidates and calls."""
