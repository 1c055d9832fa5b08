"""The second level of aggregation: merges partials with the rows in the database."""
