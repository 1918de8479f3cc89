"""What a run's variables mean, from its stored models and the few rows that it keeps."""
