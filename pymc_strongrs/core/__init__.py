"""What every other folder shares: supports, seeds, resources, checks and the names in a trace."""
