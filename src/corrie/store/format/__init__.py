"""What a store's files are called, and what corrie's own small files and tags hold."""
