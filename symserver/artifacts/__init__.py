"""Finds a build, and opens its files and sections."""
