"""Reading readings from CSV and JSON Lines, and writing results and plots."""
