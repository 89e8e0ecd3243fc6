"""What every layer uses: errors, limits, and reading text, YAML, JSON and single values."""
