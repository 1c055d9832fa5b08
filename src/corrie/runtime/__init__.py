"""What any layer may use and what knows nothing of datasets: time, threads, locks, arguments."""
