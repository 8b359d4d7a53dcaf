"""The factor graph: a log-density as sites and factors, whoever made it and whoever runs it."""
