"""One function for each question, from data to a frozen result with its warnings."""
