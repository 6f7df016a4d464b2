"""What users have in hand, turned into questions for a Symbolizer."""
