"""What is known about the stored files. All SQL is here, written once for both databases."""
