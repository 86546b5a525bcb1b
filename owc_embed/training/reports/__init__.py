"""Terminal summaries and HTML reports of training."""
