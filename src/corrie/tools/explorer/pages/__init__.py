"""A function for each page. It takes a request, and returns the values for its template."""
