"""What the chapters use: data sets, recorded runs, verdicts and plots."""
