"""The types for crash text, stacks and cores, and for the questions that reading them raises."""
